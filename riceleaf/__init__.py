"""Diagnose rice leaves, and train models of your own. Importing this loads nothing heavy.

model = riceleaf.load()
result = model("leaf.jpg")
"""

from riceleaf.api import adapt, check, evaluate, load, survey, train
from riceleaf_tools.util.errors import UserError

__all__ = ["UserError", "adapt", "check", "evaluate", "load", "survey", "train"]
