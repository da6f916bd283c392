"""Where kernels run. A target holds loops, a compiler, memory and a launcher, and no layer."""
