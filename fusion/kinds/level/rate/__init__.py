"""A sensor of how fast a level or an angle changes. docs/kinds/levels.md describes the method."""
