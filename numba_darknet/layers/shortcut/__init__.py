"""[shortcut], with its kernels and its learned weights."""
