"""The command line. Its imports are lazy, so that `--help` loads no data library."""

import atexit
import gc
import signal
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path

from peerbeat.schema import COURSE_URL
from peerbeat.simulation import Market, write_market
from peerbeat.terminal import run_command
lazy from peerbeat.analysis.results import format_json
lazy from peerbeat.analysis.study import compute_results
lazy from peerbeat.checks.diagnostics import format_diagnostics, inspect_dataset
lazy from peerbeat.inputs.files import fetch_course_files
lazy from peerbeat.loading import load
lazy from peerbeat.rendering.project import copy_book
lazy from peerbeat.rendering.publish import warn_of_faults
lazy from peerbeat.rendering.render import export_study, render_report


def run_render(options: Namespace) -> str:
    """Write the website, handout.pdf and results.json."""
    return render_report(options.data, options.out, options.profile)


def run_export(options: Namespace) -> str:
    """Write the rows, tables, figures and workshop notebook as files; needs no Quarto."""
    export_study(options.data, options.out, options.profile)
    return f"Wrote the rows, tables, figures and notebook to {options.out}."


def run_results(options: Namespace) -> str:
    """Print results.json; needs no Quarto."""
    results = compute_results(load(options.data))
    warn_of_faults(results)
    return format_json(results)


def run_check(options: Namespace) -> str:
    """Say what was read, what was dropped and why, and what looks wrong."""
    dataset = load(options.data)
    return format_diagnostics(dataset, inspect_dataset(dataset))


def run_fetch(options: Namespace) -> str:
    """Download the two course files."""
    return "\n".join(f"Wrote {path}" for path in fetch_course_files(options.data, options.url, options.force))


def run_simulate(options: Namespace) -> str:
    """Write a simulated data directory."""
    backup = write_market(options.out, options.firms, options.seed, options.premium, options.force)
    note = f". Files that conflicted with it are now in {backup}" if backup else ""
    return f"Wrote a simulated market of {options.firms:,} firms to {options.out}{note}"


def run_init(options: Namespace) -> str:
    """Write an editable copy of the book."""
    copy_book(options.directory)
    return f"Wrote the book to {options.directory}. Run `peerbeat render` in that directory."


def build_parser() -> ArgumentParser:
    package = metadata.metadata("peerbeat")
    parser = ArgumentParser(prog="peerbeat", description=package["Summary"])
    parser.add_argument("--version", action="version", version=f"peerbeat {package['Version']}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(run: Callable[[Namespace], str]) -> ArgumentParser:
        name = run.__name__.removeprefix("run_")
        command = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        command.set_defaults(run=run)
        return command

    render, export, results, check = map(add_command, (run_render, run_export, run_results, run_check))
    download, simulate, init = map(add_command, (run_fetch, run_simulate, run_init))
    default = "default: %(default)s"
    data_help = "the data directory (default: data, or a simulated market if that has no panel)"
    profile_help = "students (no answers), part1 (Part I alone), or both"
    premium_help = f"the expected yearly Q5 - Q1 in simple returns ({default})"
    for command in (render, export, results, check):
        command.add_argument("--data", type=Path, metavar="DIR", help=data_help)
    render.add_argument("--out", type=Path, default="_book", metavar="DIR", help=default)
    for command in (export, simulate):
        command.add_argument("--out", type=Path, required=True, metavar="DIR")
    for command in (render, export):
        command.add_argument("--profile", metavar="NAME[,NAME]", help=profile_help)
    download.add_argument("--data", type=Path, default="data", metavar="DIR", help=default)
    download.add_argument("--url", default=COURSE_URL, metavar="BASE", help=default)
    simulate.add_argument("--firms", type=int, default=Market.firms, metavar="N", help=default)
    simulate.add_argument("--seed", type=int, default=Market.seed, metavar="N", help=default)
    simulate.add_argument("--premium", type=float, default=Market.premium, metavar="X", help=premium_help)
    for command in (download, simulate):
        command.add_argument("--force", action="store_true", help="replace existing data files")
    init.add_argument("directory", type=Path, metavar="DIR")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(argv)
    if argv is None:  # not called from another program
        # The libraries create many objects and little garbage, so collection would cost a sixth of a run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # As an exception, SIGTERM stops Quarto and removes the temporary files.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    return run_command(lambda: options.run(options))
