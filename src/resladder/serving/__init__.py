"""A trained model outside the store: predicting, scoring and exporting."""

from resladder.serving.predictor import Prediction, Predictor

__all__ = ["Prediction", "Predictor"]
