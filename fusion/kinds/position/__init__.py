"""A moving point in two or three dimensions."""
