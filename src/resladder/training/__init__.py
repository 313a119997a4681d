"""The tuned training loop, and what it is made of."""
