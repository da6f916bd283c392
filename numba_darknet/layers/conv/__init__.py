"""Layers that multiply by weights: convolutions of every kind, and [connected]."""
