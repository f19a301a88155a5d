"""A moving point in one, two or three dimensions. See docs/kinds/positions.md."""
