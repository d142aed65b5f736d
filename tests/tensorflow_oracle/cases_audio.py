from tensorflow_oracle.drawing import Case, FlexCase, cases

PARTS = {"complex64": "float32", "complex128": "float64"}
WHOLES = {part: whole for whole, part in PARTS.items()}


@cases("Complex")
def complex_(draw):
    shape = draw.shape()
    real, imag = (draw.with_extremes(draw.array(draw.broadcasting_to(shape))) for _ in range(2))
    return Case(real=real, imag=imag, Tout=WHOLES[draw.type()])


@cases("Real", "Imag", "Angle", "ComplexAbs")
def part(draw):
    key = "x" if draw.op == "ComplexAbs" else "input"
    return Case(4, **{key: draw.array(draw.shape())}, Tout=PARTS[draw.type()])


@cases("Conj")
def conj(draw):
    return Case(input=draw.array(draw.shape()))


@cases(*(f"{kind}FFT{axes}" for kind in ("", "I", "R", "IR") for axes in ("", "2D", "3D")))
def fourier(draw):
    rank = int(draw.op[-2]) if draw.op.endswith("D") else 1
    lengths = [draw.integer(1, 12 // rank) for _ in range(rank)]
    batch = draw.shape(0, 2, 2)
    if "R" not in draw.op:
        return Case(64, input=draw.array(batch + lengths, None, -1, 1))
    is_inverse = draw.op.startswith("I")
    read = [*lengths[:-1], lengths[-1] // 2 + 1] if is_inverse else lengths
    sizes = [max(1, size + draw.choice(0, 0, 0, 0, 1, 2, -1)) for size in read]
    other = {"Treal": PARTS[draw.type()]} if is_inverse else {"Tcomplex": WHOLES[draw.type()]}
    x = draw.array(batch + sizes, None, -1, 1)
    return Case(64, input=x, fft_length=draw.index(lengths, "int32"), **other)


@cases("CTCGreedyDecoder")
def ctc(draw):
    steps, batch, classes = draw.size(9), draw.size(3), draw.integer(1, 4)
    return Case(
        16,
        inputs=draw.array([steps, batch, classes]),
        sequence_length=draw.array([batch], "int32", 0, steps + draw.flag(0.1)),
        merge_repeated=draw.flag(),
        blank_index=draw.integer(-classes, classes - 1),
    )


@cases("AudioSpectrogram")
def spectrogram(draw):
    return FlexCase(
        16,
        input=draw.array([draw.integer(1, 60), draw.integer(1, 2)], None, -1, 1),
        window_size=draw.integer(2, 33),
        stride=draw.integer(1, 20),
        magnitude_squared=draw.flag(),
    )


@cases("Mfcc")
def mfcc(draw):
    channels = draw.integer(1, 24)
    return FlexCase(
        16,
        spectrogram=draw.array([draw.integer(1, 2), draw.size(2), draw.choice(17, 65)], None, 0, 9),
        sample_rate=draw.index(draw.choice(8000, 16000, 44100), "int32"),
        upper_frequency_limit=draw.choice(4000.0, 3333.0),
        lower_frequency_limit=draw.choice(0.0, 20.0, 300.0),
        filterbank_channel_count=channels,
        dct_coefficient_count=draw.integer(1, channels),
    )
