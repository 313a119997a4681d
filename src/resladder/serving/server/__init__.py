"""Answering over HTTP: the Open Inference Protocol, and a plain upload. It needs no torch."""
