"""Running the model under test and its references. Nothing here decides."""
