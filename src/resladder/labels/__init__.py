"""Several labels an image, as text, as a stored table and as decisions. None of it needs torch."""
