"""Complex numbers, Fourier transforms and the decoding of speech."""
