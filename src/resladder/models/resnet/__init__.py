"""Residual nets that take images of any size."""
