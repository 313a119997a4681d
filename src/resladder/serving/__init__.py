"""A trained model outside the store: predicting, scoring and exporting."""

from resladder.serving.predictions import Prediction, Predictions
from resladder.serving.predictor import Predictor

__all__ = ["Prediction", "Predictions", "Predictor"]
