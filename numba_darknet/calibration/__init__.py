"""The work behind `nd calibrate`: which layers may multiply in 8 bits, and in what ranges."""
