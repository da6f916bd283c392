"""Videos and cameras. All but `sources` need PyAV, and are imported on use."""
