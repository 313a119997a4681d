"""Engines start the stages of a run: here, or as containers on a cluster."""
