"""Arrays and files as people have them."""

import pickle
import warnings

import numpy as np
import pytest

from support.models import assert_identical, chain
from tflite_ext import InputError, ModelBuilder, Notice, Quantization, Runner
from tflite_ext.io.images import ImageOptions
from tflite_ext.io.input_files import read_inputs
from tflite_ext.model.entry import Entry
from tflite_ext.model.load import load_model

X = np.arange(24, dtype=np.float32).reshape(1, 2, 4, 3) - 9


def identity(shape=X.shape, dtype=np.float32, quantization=None, names=("x",)):
    builder = ModelBuilder()
    for name in names:
        builder.output(builder.input(name, shape, dtype, quantization))
    return builder.build()


def read(model, *sources, **image_options):
    return read_inputs(Entry.of(load_model(model)), sources, ImageOptions(**image_options))


@pytest.mark.parametrize(
    "x",
    [X.astype(">f4"), np.asfortranarray(X), np.repeat(X, 2, axis=2)[:, :, ::2]],
    ids=["big-endian", "fortran", "strided"],
)
def test_other_memory_layouts_are_the_same_array(tmp_path, x):
    path = tmp_path / "dätä = 1.NPY"
    with path.open("wb") as file:
        np.save(file, x)
    with warnings.catch_warnings(action="error"):
        assert_identical(Runner(chain("Neg", shape=X.shape)).run(x)["y"], -X)
        assert_identical(read(identity(), path)[0], X)
        assert_identical(read(identity(), {"x": path})[0], X)


@pytest.mark.parametrize(
    ("x", "dtype", "note"),
    [
        (X.astype(np.float64), np.float32, "converted float64 to float32"),
        (X.astype(np.int64), np.int32, "converted int64 to int32"),
        (X.astype(np.int64), np.float32, "converted int64 to float32"),
        (X[0], np.float32, "added a batch axis"),
    ],
)
def test_harmless_differences_get_a_note(x, dtype, note):
    with pytest.warns(Notice, match=note):
        assert_identical(Runner(identity(dtype=dtype)).run(x)["x"], X.astype(dtype))


@pytest.mark.parametrize(
    ("x", "dtype", "message"),
    [
        (X.transpose(0, 3, 1, 2), "f4", r"\[1, 2, 4, 3\], but has \[1, 3, 2, 4\].*NCHW"),
        (X[0].transpose(2, 0, 1), "f4", "NCHW"),
        (X.ravel(), "f4", r"must have shape \[1, 2, 4, 3\], but has \[24\]"),
        (X[:, :1], "f4", r"but has \[1, 1, 4, 3\]"),
        (X.astype("f8") * 1e300, "f4", "do not fit, such as -9"),
        (X.astype("i8") * 2**40, "i4", "must be int32, but is int64 with values that do not fit"),
        (X.astype("i8"), "u8", "do not fit, such as -9"),
        (X.astype("i8") + 2**25, "f4", "do not fit"),
        (X + 0.5, "i4", "do not fit, such as -8.5"),
        (X.astype("c8"), "f4", "must be float32, but is complex64"),
        (X.astype(str), "f4", "must be float32"),
        (X.astype(object), "f4", "but is object"),
    ],
)
def test_what_does_not_fit_is_refused(x, dtype, message):
    with pytest.raises(InputError, match=message):
        Runner(identity(dtype=dtype)).run(x)


def test_names_and_positions():
    runner = Runner(identity(names=("a", "b")))
    assert_identical(runner.run({"b": X, "a": -X})["a"], -X)
    assert_identical(runner.run([X, -X])["b"], -X)
    for given, problem in [
        ({"a": X, "c": X}, "no input 'c'"),
        ({"a": X}, "'b' is missing"),
        ([X] * 3, "3 inputs"),
    ]:
        with pytest.raises(InputError, match=rf"{problem}.*'a' float32\[1, 2, 4, 3\], 'b'"):
            runner.run(given)


def test_outputs_are_owned_and_dynamic_dimensions_follow_the_input():
    runner = Runner(chain("Neg", shape=[-1, 3]))
    first = runner.run(X.reshape(8, 3))["y"]
    assert runner.run(np.zeros((0, 3), "f4"))["y"].shape == (0, 3)
    assert runner.run(np.ones((8, 3), "f4"))["y"].min() == -1
    assert_identical(first, -X.reshape(8, 3))


def test_floats_are_quantised_and_clipping_is_reported():
    runner = Runner(identity([4], np.int8, Quantization(0.5, 10)))
    with pytest.warns(Notice) as notes:
        x = np.float32([0, 1.25, -1.25, 1000])
        assert runner.run(x)["x"].tolist() == [10, 13, 7, 127]
        assert runner.run(x, dequantize=True)["x"].tolist() == [0, 1.5, -1.5, 58.5]
    assert "25% of the values were clipped" in str(notes[1].message)
    with pytest.raises(InputError, match="128 apart"):
        runner.run(np.uint8([0, 1, 2, 3]))
    with pytest.raises(InputError, match="NaN"):
        runner.run(x * np.nan)


def test_npz_by_name_and_by_position(tmp_path):
    model = identity(names=("a", "b"))
    np.savez(tmp_path / "named.npz", b=X, a=-X, label=np.int8(1))
    np.savez(tmp_path / "plain.npz", -X, X)
    np.savez(tmp_path / "typo.npz", a=X, c=X)
    for name in ("named.npz", "plain.npz"):
        assert_identical(np.stack(read(model, tmp_path / name)), np.stack([-X, X]))
    with pytest.raises(InputError, match="no input 'c'"):
        read(model, tmp_path / "typo.npz")


def test_raw_files(tmp_path):
    path = tmp_path / "x.bin"
    X.tofile(path)
    assert_identical(read(identity(), path)[0], X)
    with pytest.warns(Notice, match=r"read as float32\[8, 3\]"):
        assert read(identity([-1, 3]), path)[0].shape == (8, 3)
    with pytest.raises(InputError, match=r"has 96 bytes.*float32\[25\], which takes 100"):
        read(identity([25]), path)


def test_a_npy_file_under_a_raw_name(tmp_path):
    with (tmp_path / "x.bin").open("wb") as file:
        np.save(file, X)
    with pytest.raises(InputError, match="no raw file"):
        read(identity([-1]), tmp_path / "x.bin")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_unreadable_files_are_refused_by_name_and_never_unpickled(tmp_path):
    trap = Trap(tmp_path / "sprung")
    np.save(tmp_path / "objects.npy", np.array([trap]))
    np.savez(tmp_path / "objects.npz", x=np.array([trap]))
    (tmp_path / "pickle.npy").write_bytes(pickle.dumps(trap))
    np.save(tmp_path / "x.npy", X)
    for name, size in {"cut.npy": -4, "header.npy": 20, "empty.npy": 0}.items():
        (tmp_path / name).write_bytes((tmp_path / "x.npy").read_bytes()[:size])
    (tmp_path / "x.xlsx").write_text("1,2")
    (tmp_path / "x.png").write_text("not an image")
    for name, message in {
        **dict.fromkeys(["objects.npy", "objects.npz", "pickle.npy"], "is pickled"),
        **dict.fromkeys(["cut.npy", "header.npy", "empty.npy"], "is truncated"),
        "x.xlsx": "format that is not read",
        "x.png": "PNG or JPEG|Pillow",
        "absent.npy": "No such file",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*({message})"):
            read(identity(), tmp_path / name)
    assert not trap.path.exists()


@pytest.fixture
def image():
    pixels = np.zeros((2, 4, 3), np.uint8)
    pixels[:, :2] = 255, 0, 51
    return pytest.importorskip("PIL.Image").fromarray(pixels)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_images_say_what_was_done(tmp_path, image, mode):
    image.convert(mode).save(tmp_path / "x.PNG")
    with pytest.warns(Notice, match="4x2 read as RGB; black is -1 and white is 1"):
        (x,) = read(identity(), tmp_path / "x.PNG", value_range=(-1, 1))
    np.testing.assert_allclose(x[0, 0, 1:3], [[1, -1, -0.6], [-1, -1, -1]])


@pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
def test_image_sizes_layouts_and_types(tmp_path, image):
    path = tmp_path / "x.png"
    image.save(path)
    assert read(identity(dtype=np.uint8), path)[0][0, 0, 0].tolist() == [255, 0, 51]
    assert read(identity(dtype=np.int8), path)[0][0, 0, 0].tolist() == [127, -128, -77]
    assert read(identity([1, 3, -1, -1]), path)[0][0, 0, 0].tolist() == [1, 1, 0, 0]
    assert read(identity([1, -1, -1, 3]), path)[0].shape == (1, 2, 4, 3)
    assert read(identity([3, -1, -1]), path)[0][:, 0, 0].tolist() == pytest.approx([1, 0, 0.2])
    assert read(identity([2, 4]), path)[0].shape == (2, 4)
    square = identity([1, 4, 4, 3])
    assert read(square, path)[0][0, :, 0, 0].tolist() == [1, 1, 1, 1]
    assert read(square, path, resize="pad")[0][0, :, 0, 0].tolist() == [0, 1, 1, 0]
    with pytest.raises(InputError, match="is 4x2, but the model takes 4x4"):
        read(square, path, resize="none")


@pytest.mark.filterwarnings("ignore::tflite_ext.Notice")
def test_rotated_jpegs_and_16_bit_pngs(tmp_path, image):
    exif = image.getexif()
    exif[0x0112] = 6  # a camera held upright
    image.save(tmp_path / "x.jpg", exif=exif)
    assert read(identity([1, -1, -1, 3]), tmp_path / "x.jpg")[0].shape == (1, 4, 2, 3)
    pytest.importorskip("PIL.Image").fromarray(np.uint16([[0, 13107, 65535]])).save(
        tmp_path / "x.png"
    )
    np.testing.assert_allclose(
        read(identity([1, 1, 3, 1]), tmp_path / "x.png")[0].ravel(), [0, 0.2, 1]
    )
