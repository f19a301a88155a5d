"""How much confidence a reading earns."""
