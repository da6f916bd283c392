"""What is particular to training a detector, a classifier or a char-RNN."""
