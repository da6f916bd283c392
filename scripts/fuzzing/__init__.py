"""Hostile input for the parsers and the kernels, and the checks on what they do with it."""
