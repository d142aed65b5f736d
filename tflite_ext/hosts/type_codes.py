"""TfLiteType, the C enum that numbers the types differently from the file's schema."""

TYPE_NAMES = dict(
    enumerate(
        (
            *("float32", "int32", "uint8", "int64", "string", "bool", "int16", "complex64", "int8"),
            *("float16", "float64", "complex128", "uint64", "resource", "variant", "uint32"),
            *("uint16", "int4", "bfloat16", "int2", "uint4", "float8_e4m3fn", "float8_e5m2"),
        ),
        start=1,
    )
)
