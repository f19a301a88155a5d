"""A single number: a level, or an angle."""
