"""The shipped scenarios, one TOML file each."""
