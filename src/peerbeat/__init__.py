"""Can accounting signals pick the stocks that beat their industry?

>>> import peerbeat
>>> study = peerbeat.run_study(peerbeat.load("my-data"))
>>> peerbeat.figures.ladder(study)
"""

from peerbeat import errors
lazy from peerbeat.analysis.study import run_study
lazy from peerbeat.loading import load
lazy from peerbeat.report import explorables, figures, say, tables, workshop

__all__ = ["errors", "explorables", "figures", "load", "run_study", "say", "tables", "workshop"]
