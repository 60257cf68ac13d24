"""Finds and replaces subgraphs in TFLite, ONNX, TensorFlow, MXNet, Darknet and Kaldi models."""

from ._data import Value
from ._errors import Error, Location
from ._model import Match, Model, load
from ._rules import Report, Rules

__all__ = ["Error", "Location", "Match", "Model", "Report", "Rules", "Value", "load"]
