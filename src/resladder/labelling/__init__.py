"""Choosing which unlabelled images to label next."""
