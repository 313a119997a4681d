"""Creating runs, rerunning their stages, and reading their results."""
