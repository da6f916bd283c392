"""Kernels and rules that several families of layers share."""
