"""The thesis's shallow nets."""
