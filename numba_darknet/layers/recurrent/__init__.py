"""Layers that keep a state from one time step to the next."""
