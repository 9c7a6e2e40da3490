"""Streams chunks to the sampler, checkpoints its chains, and looks after a run's folder."""
