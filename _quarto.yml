project:
  type: book
  # Quarto empties its output folder first, so it works in a draft; only a finished book reaches _book.
  output-dir: _draft
  pre-render:
    - _peerbeat.py before
  post-render:
    - _peerbeat.py after

book:
  title: peerbeat
  subtitle: Can accounting signals pick the stocks that beat their industry?
  output-file: handout
  chapters:
    - index.qmd
    - part: "Part I: The baseline study"
      chapters:
        - chapters/01-logic.qmd
        - chapters/02-signals.qmd
        - chapters/03-model.qmd
        - chapters/04-testing.qmd
        - chapters/05-threshold.qmd
        - chapters/06-investor.qmd
        - chapters/07-descent.qmd
        - chapters/08-smarket.qmd
    - part: "Part II: The audit"
      chapters:
        - chapters/09-ladder.qmd
        - chapters/10-stability.qmd
        - chapters/11-placebo.qmd
    - part: "Part III: The real record"
      chapters:
        - chapters/12-record.qmd
    - part: "This edition"
      chapters:
        - chapters/13-ranking.qmd
        - chapters/14-changes.qmd
  appendices:
    - chapters/data.qmd
    - chapters/reproduce.qmd
    - chapters/glossary.qmd

quarto-required: ">=1.9"

bibliography: references.bib
csl: theme/author-year.csl

execute:
  freeze: auto
  # A warm kernel would keep old modules and old data.
  daemon: false

fig-format: svg

metadata-files:
  - theme/formats.yml
  # Written before each render: which of the chapters above this edition has.
  - _freeze/edition.yml

# Always on, for the same purpose: an edition with fewer chapters lists them in _quarto-generated.yml.
profile:
  group: [[generated]]
