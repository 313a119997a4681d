"""Learning new data and classes without the old data."""
