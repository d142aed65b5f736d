"""The parts of `bench`: timing sessions, and finding where the time goes."""
