"""Sensors wired to this machine. A source delivers what it read unchanged, so that a journal can replay it."""
