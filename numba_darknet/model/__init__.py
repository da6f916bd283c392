"""A cfg as a graph of the known layers, with its parameters on the host."""
