"""The answer of a run: the comparison of its arms, and the page that shows it."""
