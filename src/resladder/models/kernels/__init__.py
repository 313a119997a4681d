"""Faster CPU implementations of stock layers."""
