"""Training: the step, its learning rate, and the run around it."""
