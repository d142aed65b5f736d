"""What a user is told about the custom ops that a model lacks."""
