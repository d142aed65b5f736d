"""What every other part speaks of: ops, nodes, tensors, errors and limits."""
