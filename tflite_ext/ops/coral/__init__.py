"""The custom ops of models that were published for Coral, which run on any processor."""
