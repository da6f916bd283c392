"""One training run shared by several processes or GPUs."""
