"""The packaged experiments, as YAML files."""

from resladder.experiment.recipes.packaged import names, text

__all__ = ["names", "text"]
