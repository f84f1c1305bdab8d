"""Figures, tables and facts. They format results and estimate nothing."""
