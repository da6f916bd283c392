"""Where a network's time goes, launch by launch, and how near each comes to the hardware."""
