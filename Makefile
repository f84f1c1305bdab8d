# Every target first creates or updates the environment in .conda/.

# The loop makes every version of make start a shell, which `command` needs.
CONDA := $(firstword $(shell for tool in micromamba mamba conda; do if command -v $$tool >/dev/null; then echo $$tool; fi; done))
PREFIX := "$(CURDIR)/.conda"
# Conda's Quarto starts only in an activated environment. Conda alone holds output back unless told not to.
RUN := $(CONDA) run $(if $(filter conda,$(CONDA)),--no-capture-output) -p $(PREFIX)

.PHONY: report test test-all bench placebo environment conda-tool

report: environment
	$(RUN) peerbeat render

test: SELECTION := -m "not slow"
test test-all: environment
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(SELECTION)

bench: environment
	$(RUN) python benchmarks/bench.py $(CASES)

placebo: environment
	$(RUN) python -m peerbeat.analysis.placebo

# pip compiles the libraries' bytecode, but not that of an editable package.
environment: .conda/.libraries
	@$(RUN) python -m compileall -q src

.conda/.libraries: pyproject.toml .conda/.programs
	$(RUN) python -m pip install --quiet --root-user-action=ignore --editable ".[dev]"
	@touch $@

.conda/.programs: environment.yml | conda-tool
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		$(CONDA) env $(if $(wildcard .conda/conda-meta),update,create) --quiet -p $(PREFIX) -f environment.yml
	@touch $@

conda-tool:
ifeq ($(CONDA),)
	@echo "make needs micromamba, mamba or conda on PATH. To get one, see" >&2
	@echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
	@exit 1
endif
