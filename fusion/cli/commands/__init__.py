"""Each module is the command of its name. It imports what is heavy inside `command`, so that the others start fast."""
