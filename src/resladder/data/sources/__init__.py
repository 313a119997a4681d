"""Finding the labelled images in a source, with one module for each layout."""
