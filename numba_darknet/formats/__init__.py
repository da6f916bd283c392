"""Darknet's files as plain records."""
