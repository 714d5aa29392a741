"""Training: the encoders, then everything after the cache, then ERF and the verdict."""
