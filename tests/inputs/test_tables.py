"""CSV files as inputs, as programs and spreadsheets save them."""

import numpy as np
import pytest

from tflite_ext import InputError, ModelBuilder, Notice, Quantization, Runner

pytestmark = pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
VALUES = [[1.5, -2, 1234.5], [0.125, 3e-5, 7]]


@pytest.fixture
def read(tmp_path):
    def read(text, shape=(-1, 3), dtype=np.float32, quantization=None, **ports):
        path, builder = tmp_path / "rows.csv", ModelBuilder()
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        for name, port in (ports or {"x": (shape, dtype, quantization)}).items():
            builder.output(builder.input(name, *port), name)
        outputs = Runner(builder.build()).run(path)
        return outputs if ports else outputs["x"]

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1234.5\n0.125,3e-5,7",
        "\ufeffa,b,c\r\n1.5, -2, +1234.5\r\n\r\n.125,3E-05,7\r\n,,\r\n",
        "sep=;\nReport 2024;;\n\nx;y;z\n1,5;\N{MINUS SIGN}2;1.234,5\n0,125;3e-5;7\n",
        '"1,5","-2","1\N{NO-BREAK SPACE}234,5"\n"0,125","0,00003","7"\n',
        '1.5,-2,"1,234.5",,\r0.125,3e-5,7,,\r',
        "a\tb\tc\r\n1,5\t-2\t1234,5\r\n0,125\t3e-5\t7\r\n".encode("utf-16"),
        "\N{DEGREE SIGN}C,b,c\n1.5,-2,1234.5\n0.125,3e-5,7\n".encode("cp1252"),
        ",0,1,2\n0,1.5,-2,1234.5\n1,0.125,3e-5,7\n",
        "time,a,b,c\n2024-03-01 10:00,1.5,-2,1234.5\n2024-03-01 10:01,0.125,3e-5,7\n",
        "t,a,b,c\n2024-03-01T10:00:00Z,1.5,-2,1234.5\n2024-03-01T10:00:01Z,0.125,3e-5,7\n",
        "1.5 -2 1234.5\n0.125  3e-5 7\n",
    ],
)
def test_every_way_to_save_it_gives_the_same_values(read, text):
    np.testing.assert_array_equal(read(text), np.float32(VALUES))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no row of numbers"),
        ("1.2x,2,3\n4,5,6\n", "line 1 .*column 1: '1.2x' is no number"),
        ("a,b,c\n1,2,3\n4,,6\n", r"line 3 .*column 2 \(b\): it is empty"),
        ("1,2,3\n4,5\n", "line 2 .* has 2 value"),
        ("1,2,3\n4,5,6,7\n", "line 2 .* has 4 value"),
        ("1,234;2;3\n", "'1,234' is ambiguous"),
        ("1.234;2;3\n", "'1.234' is ambiguous"),
        ("1,5;2.5;3\n", "'2.5' is no number with the decimal mark ','"),
        ("0,1,2\n0.5,1,2\n", "may be data, or may number the columns"),
        ("10:00,1,2,3\nTotal,1,2,3\n", "'Total' is no date or time"),
        ("a,b,c\nNA,NA,NA\n1,2,3\n", "line 2 .*'NA' is no number"),
        ("Wert\n1,5\n2,25\n", "names 1 column.* decimal comma"),
        ('"a","b"\n"1",5,6\n', "names 2 column.* rows' names"),
        ("1,2,1e39\n", "does not fit float32"),
        ("1,2\n3,4\n5,6\n", r"3 row\(s\) of 2 value\(s\)"),
        (b"PK\x03\x04\x14\x00" + bytes(range(256)), "rows.csv"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("shape", [[2, 3], [1, 2, 3], [1, -1, 3], [-1, -1, 3], [1, 6], [-1, 3, 1]])
def test_rows_fill_the_shape(read, shape):
    assert read("1,2,3\n4,5,6\n", shape).ravel().tolist() == [1, 2, 3, 4, 5, 6]


def test_a_table_is_never_turned_or_folded(read):
    with pytest.raises(InputError, match="2 row"):
        read("1,2,3\n4,5,6\n", [1, 3, 2])
    with pytest.raises(InputError, match="stream"):
        read("1,2,3\n4,5,6\n", [1, 3])


def test_what_may_shift_the_rows_gets_a_note(read):
    with pytest.warns(Notice, match="empty rows are left out, the first above line 4"):
        assert read('v\n1\n""\n3\n', [-1]).tolist() == [1, 3]
    with pytest.warns(Notice, match="line 1 is taken as data"):
        assert read("0\n1.5\n", [-1]).tolist() == [0, 1.5]


def test_types(read):
    assert read("Infinity,+inf\n1,2\n", [-1, 2]).tolist() == [[np.inf, np.inf], [1, 2]]
    assert read(f"{2**53 + 1},2.0\n", [1, 2], np.int64).tolist() == [[2**53 + 1, 2]]
    assert read("TRUE\nfalse\n1\n", [-1], bool).tolist() == [True, False, True]
    assert read("1,-2\n", [1, 2], np.int8, Quantization(0.5, 1)).tolist() == [[3, -3]]
    with pytest.raises(InputError, match="does not fit int32"):
        read("1.5\n", [1], np.int32)


def test_a_header_gives_each_input_its_column(read):
    text = 'town,label,age\n"Köln, Süd",yes,31\n,no,4\n'
    outputs = read(text, age=([-1, 1], np.int32), town=([-1], "string"))
    assert outputs["age"].tolist() == [[31], [4]]
    assert outputs["town"].tolist() == ["Köln, Süd".encode(), b""]
    with pytest.raises(InputError, match=r"line 2 .* not UTF-8"):
        read(text.encode("cp1252"), age=([-1, 1], np.int32), town=([-1], "string"))
