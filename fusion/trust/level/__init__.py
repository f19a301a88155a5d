"""Trust among sensors that all read the same number, and so can be compared with each other directly."""
