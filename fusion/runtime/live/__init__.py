"""The daemon and the adapters that it runs."""
