"""One folder for each kind of estimate."""
