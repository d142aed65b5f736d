"""The two-dimensional pools: MaxPool, AveragePool and L2Pool."""
