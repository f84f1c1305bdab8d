"""Checks of a panel's data. `diagnostics.py` runs them all."""
