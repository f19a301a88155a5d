"""Reading logs, and replaying them."""
