"""Quarto runs this before and after each render; see _quarto.yml."""

from peerbeat.book import run_hook

run_hook()
