"""`Network`, and the jobs that run one over pictures, videos and texts."""
