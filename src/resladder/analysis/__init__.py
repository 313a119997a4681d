"""Metrics, speed-ups, verdicts and history. Figures only: `report` renders them."""
