"""The CPU target: explicit vectors, and native threads that replay a table of launches."""
