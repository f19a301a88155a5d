"""The live page and the report. Nothing here is imported unless one of them is asked for."""
