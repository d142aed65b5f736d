"""Results as single HTML pages, which need no network, script or other file."""
