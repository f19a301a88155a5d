"""Configuration, adapter protocols, the daemon and replay: all that stands between the engine and the world."""
