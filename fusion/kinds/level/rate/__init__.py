"""A sensor of how fast a level or an angle changes. docs/kinds/rates.md describes the method."""
