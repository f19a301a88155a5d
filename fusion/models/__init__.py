"""How a quantity moves and is measured."""
