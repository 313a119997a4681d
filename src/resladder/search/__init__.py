"""Finding the best model that fits in a time budget."""
