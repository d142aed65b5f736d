"""TensorFlow's lists, which carry the steps of a recurrent layer or a TensorArray through loops."""
