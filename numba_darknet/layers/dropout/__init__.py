"""[dropout], and its DropBlock variant."""
