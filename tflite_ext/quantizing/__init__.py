"""Finding the precision that each layer needs. ai-edge-quantizer does the quantising."""
