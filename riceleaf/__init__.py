"""Diagnose rice leaves, and train models of your own. Importing this loads nothing heavy.

model = riceleaf.load()
result = model("leaf.jpg")
"""

from riceleaf.api import adapt, load

__all__ = ["adapt", "load"]
