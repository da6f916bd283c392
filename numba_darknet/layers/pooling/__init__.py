"""Layers that reduce a window of pixels to one."""
