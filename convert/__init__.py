"""From a checkpoint to a quantised, checked model file."""

from convert.api import Converted, convert_model

__all__ = ["Converted", "convert_model"]
