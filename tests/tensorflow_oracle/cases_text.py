"""Random uses of the Text family."""

import numpy as np

from tensorflow_oracle.drawing import Case, cases

PIECES = ["a", "ab", "B", "b", " ", "  ", "\t", "\n", ",", ",,", "É", "ΑΣ", "İ", "日本", "7", "\\"]
PATTERNS = [
    *[("a", "x"), ("b*", "-"), ("", "."), (r"(\w)(\w)?", r"\2\1\\"), (r"\s+", ""), (".", r"\0\0")],
    *[(r"^|$", "|"), (r"\b", "_"), (r"[[:punct:]]", " "), (r"\p{Han}", "字"), ("(?i)é", "e")],
    *[("^a", ""), ("(a", "x"), (r"(a)\1", "x")],
]
NUMBERS = [
    *["0", "-0", "7", "+7", " 12 ", "\t3\n", "007", "-5", "2147483647", "2147483648", "4294967296"],
    *["-2147483649", "9223372036854775807", "-9223372036854775808", "18446744073709551615"],
    *["18446744073709551616", "1.5", "-.5", "5.", "1e3", "1E-3", "1e60", "-1e400", "1e-60", "inf"],
    *["-Inf", "nan", "NaN", "infinity", "0x1F", "-0x10", "0x1p3", "", " ", "1 2", "1_0", "1e", "."],
    *["--1", "- 1", "1f", "0." + "1" * 40],
]


def sentences(draw, shape):
    texts = ["".join(draw.choice(*PIECES) for _ in range(draw.size(7))) for _ in np.ndindex(*shape)]
    return np.array([text.encode() for text in texts], object).reshape(shape)


def splits(draw, rows):
    return np.cumsum([0, *(draw.integer(0, 3) for _ in range(rows))])


@cases("StringLower", "StringUpper")
def change_case(draw):
    return Case(input=sentences(draw, draw.shape(0, 2)), encoding=draw.choice("", "utf-8"))


@cases("StringStrip")
def strip(draw):
    return Case(input=sentences(draw, draw.shape(0, 2)))


@cases("StaticRegexReplace")
def regex_replace(draw):
    pattern, rewrite = PATTERNS[draw.number % len(PATTERNS)]
    text = sentences(draw, draw.shape(0, 2))
    return Case(input=text, pattern=pattern, rewrite=rewrite, replace_global=draw.flag(0.7))


@cases("StaticRegexFullMatch")
def regex_match(draw):
    pattern = draw.choice(".*a.*", "", r"[^,]*", "(?s).{0,4}", r"\PL*", "(a")
    return Case(input=sentences(draw, draw.shape(0, 2)), pattern=pattern)


@cases("StringLength")
def length(draw):
    return Case(input=sentences(draw, draw.shape(0, 2)), unit=draw.choice("BYTE", "UTF8_CHAR"))


@cases("ReduceJoin")
def reduce_join(draw):
    shape = draw.shape(1, 3)
    axes = draw.random.permutation(len(shape))[: draw.size()] - len(shape) * draw.flag()
    return Case(
        inputs=sentences(draw, shape),
        reduction_indices=draw.index(axes + draw.flag(0.1), "int32"),
        keep_dims=draw.flag(),
        separator=draw.choice("", " ", "é-"),
    )


def unicode_errors(draw):
    errors = draw.choice("strict", "replace", "ignore")
    return {"errors": errors, "replacement_char": draw.choice(0xFFFD, ord("?"), 0)}


@cases("UnicodeDecode")
def decode(draw):
    text = sentences(draw, draw.shape(1, 2))
    odd = [b"\xff", b"\xe6\x97", b"\x80\x80", b"\xed\xa0\x80", b"\xc0\x80", b"\xf4\x90", b"\0"]
    odd += [character.encode() for character in "\ufffd\ufeff\uffff\U0001f600"]
    for place in range(0, text.size, 3):
        text.flat[place] = draw.choice(*odd) + text.flat[place] + draw.choice(*odd)
    return Case(
        input=text,
        input_encoding=draw.choice("UTF-8", "utf8"),
        replace_control_characters=draw.flag(),
        Tsplits=draw.choice("int32", "int64"),
        **unicode_errors(draw),
    )


@cases("UnicodeEncode")
def encode(draw):
    rows = splits(draw, draw.size())
    points = [*map(ord, "ab é日\0\ufeff\ufffe\U0001f600"), -1, 0xD800, 0xFDD0, 0x10FFFF, 0x110000]
    return Case(
        input_values=draw.index([draw.choice(*points) for _ in range(rows[-1])], "int32"),
        input_splits=draw.index(rows),
        output_encoding="UTF-8",
        **unicode_errors(draw),
    )


@cases("StringSplitV2")
def split(draw):
    separator = np.array(draw.choice(b"", b"", b" ", b",", b",,", b"ab"), object)
    maxsplit = draw.choice(-1, -1, 0, 1, 2, 3)
    return Case(input=sentences(draw, [draw.size(6)]), sep=separator, maxsplit=maxsplit)


@cases("StringJoin")
def join(draw):
    shape = draw.shape(0, 2)
    shapes = [draw.choice(shape, shape, shape, [], [], [1]) for _ in range(draw.integer(1, 3))]
    return Case(inputs=[sentences(draw, s) for s in shapes], separator=draw.choice("", " ", "é-"))


@cases("StringToHashBucketFast")
def hash_bucket(draw):
    text = sentences(draw, draw.shape(1, 2)) * draw.choice(1, 5, 40)
    return Case(input=text, num_buckets=draw.choice(1, 10, 1000, 2**62))


@cases("StringNGrams")
def ngrams(draw):
    rows = splits(draw, draw.size())
    return Case(
        data=draw.array([rows[-1] + draw.flag(0.1)]),
        data_splits=draw.index(rows),
        separator=draw.choice("", " ", "|"),
        ngram_widths=[draw.integer(1, 5) for _ in range(draw.size(2))],
        left_pad=draw.choice("", "<"),
        right_pad=draw.choice("", ">>"),
        pad_width=draw.choice(-1, 0, 0, 1, 2),
        preserve_short_sequences=draw.flag(),
    )


@cases("AsString")
def as_string(draw):
    x = draw.with_extremes(draw.array(draw.shape(0, 2), low=-100, high=100))
    formats = {"width": draw.choice(-1, 0, 3, 12), "fill": draw.choice("", "", *" +-0#")}
    if x.dtype.kind in "fcO" or draw.flag(0.1):
        formats["precision"] = draw.choice(-1, 0, 1, 9)
        formats |= {"scientific": draw.flag(0.3), "shortest": draw.flag(0.3)}
    return Case(input=x, **formats)


@cases("StringToNumber")
def to_number(draw):
    out_type = draw.choice("float32", "float64", "int32", "int64", "uint32", "uint64")
    text = draw.array(draw.shape(0, 2), "int32", 0, 10**6).astype(bytes).astype(object)
    if text.size and draw.flag(0.7):
        text.flat[0] = draw.choice(*NUMBERS).encode()
    return Case(string_tensor=text, out_type=out_type)


@cases("RaggedTensorToTensor")
def to_tensor(draw):
    index, count = draw.choice("int32", "int64"), draw.size()
    kinds, partitions = [], []
    by_ids = draw.flag()
    if by_ids:
        kinds, partitions = ["FIRST_DIM_SIZE"], [np.array(count, index)]
    levels = draw.integer(1, 3)
    for _ in range(levels):
        rows = splits(draw, count)
        ids = np.repeat(np.arange(count), np.diff(rows))
        kinds.append("VALUE_ROWIDS" if by_ids else "ROW_SPLITS")
        partitions.append(np.array(ids if by_ids else rows, index))
        count = rows[-1]
    item = draw.shape(0, 1)
    shape = [draw.choice(-1, draw.size()) for _ in range(levels + 1)]
    shape += [draw.choice(-1, size) for size in item]
    return Case(
        shape=draw.index(-1 if draw.flag(0.2) else shape),
        values=draw.array([count, *item]),
        default_value=draw.array(draw.broadcasting_to(item)),
        row_partition_tensors=partitions,
        row_partition_types=kinds,
    )


@cases("RaggedRange")
def ragged_range(draw):
    rows = [draw.size()]
    starts, limits, deltas = (draw.array(draw.choice(rows, rows, [])) for _ in range(3))
    limits = np.array(limits * 3, limits.dtype)
    return Case(starts=starts, limits=limits, deltas=deltas, Tsplits=draw.choice("int32", "int64"))
