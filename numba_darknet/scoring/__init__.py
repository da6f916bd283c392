"""Non-maximum suppression and mAP, on arrays."""
