"""Seeded scenarios: a true signal, imperfect sensors, and a score."""
