"""The host: background threads, forks and signals."""
