"""A cfg as a graph of layers with shapes and parameters. Nothing here computes."""
