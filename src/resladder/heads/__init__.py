"""Heads that are fitted in closed form to a frozen net's features."""
