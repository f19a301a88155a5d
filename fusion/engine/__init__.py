"""Event time, instants and beliefs. No I/O, no clock, no randomness."""
