"""Pictures on their way into a network: resizing, augmentation and batches."""
