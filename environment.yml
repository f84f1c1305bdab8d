# Python and Quarto. The libraries are pinned in pyproject.toml, and `make` installs them with pip.
name: peerbeat
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - quarto=1.9.38
  - pip
