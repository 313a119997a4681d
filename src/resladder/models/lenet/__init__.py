"""The Learn++ paper's member network."""
