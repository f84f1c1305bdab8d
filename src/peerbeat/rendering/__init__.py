"""Running Quarto: freshness, caches and safe updates. Start at render.py. No statistics live here."""
