"""From messages and samples to observations."""
