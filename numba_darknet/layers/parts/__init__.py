"""Passes and rules that several layers are made of."""
