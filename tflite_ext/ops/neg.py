from tflite_ext.ops.sign import SignOp


class Neg(SignOp):
    """The negative. Plain integers wrap, and quantised ones saturate."""

    name = "Neg"
    kind = "neg"
