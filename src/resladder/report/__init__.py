"""Pages, charts and diagrams of what `analysis` has worked out."""
