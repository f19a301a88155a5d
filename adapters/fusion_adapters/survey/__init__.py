"""Looks at what is really being sent, for `fusion init` and `fusion check`."""
