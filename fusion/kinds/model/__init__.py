"""A user's own dynamics and measurements."""
