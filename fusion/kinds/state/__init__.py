"""One of several named states."""
