"""Pixels: decoding, shrinking, and the LMDB files that hold them. Only `torch_dataset` has torch."""
