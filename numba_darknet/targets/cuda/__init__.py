"""NVIDIA GPUs: the schedules, their compiler and the driver."""
