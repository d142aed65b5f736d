"""Training: gradients, batch normalisation and losses."""
