"""What every stage runs in: keys, reuse, checkpoints, heartbeats and distribution."""
