"""The CUDA schedules, run on the host with every access, barrier and warp instruction checked."""
