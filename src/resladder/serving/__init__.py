"""A trained model in use: predicting, scoring, exporting and serving."""
