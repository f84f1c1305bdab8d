# The timing reference: the baseline study as a Quarto book with default settings. bench.py adds data/.
project:
  type: book

book:
  title: The baseline study
  author: peerbeat's benchmark
  chapters:
    - index.qmd
    - logic.qmd
    - signals.qmd
    - model.qmd
    - testing.qmd
    - threshold.qmd
    - investor.qmd
    - descent.qmd
    - direction.qmd

format:
  html: default
  typst: default
