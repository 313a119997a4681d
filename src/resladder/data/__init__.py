"""Pixels: decoding, shrinking, and their LMDB files. Only `torch_dataset` has torch."""
