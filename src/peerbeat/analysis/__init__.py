"""The results of each part of the book. `study.py` computes them all."""
