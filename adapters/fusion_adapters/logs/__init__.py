"""Readers of logs, each recognising its own by content."""
