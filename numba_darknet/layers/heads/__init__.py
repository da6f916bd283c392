"""The last layers of a network: what they predict, and their losses."""
