"""The state folder: every input in order, with snapshots among them."""
