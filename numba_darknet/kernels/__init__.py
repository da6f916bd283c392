"""The language that kernels are written in, and the maths they share. It names no target."""
