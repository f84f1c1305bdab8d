"""Measure a command's wall time and peak memory, and print them as a row of a Markdown table."""

import random
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

YEAR_COUNT = 25
DEFAULT_ROW_COUNT = 142_500


@dataclass
class Cost:
    seconds: float = 0.0
    peak_bytes: int = 0  # of the command and all its children together
    output: str = ""


def measure_command(*command: object, directory: Path | None = None) -> Cost:
    cost, finished = Cost(), threading.Event()

    def sample_memory(process: psutil.Popen) -> None:
        while not finished.wait(0.1):
            with suppress(psutil.Error):
                tree = (process, *process.children(recursive=True))
                cost.peak_bytes = max(cost.peak_bytes, sum(member.memory_info().rss for member in tree))

    start = time.perf_counter()
    arguments = [str(argument) for argument in command]
    with psutil.Popen(
        arguments, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        threading.Thread(target=sample_memory, args=[process], daemon=True).start()
        cost.output, _ = process.communicate()
        cost.seconds = time.perf_counter() - start
        finished.set()
        if process.wait():
            sys.exit(f"{' '.join(arguments)} failed:\n{cost.output}")
    return cost


def print_row(case: str, *cells: str) -> None:
    print(f"| {case:<56} |", *(f"{cell:>10} |" for cell in cells), flush=True)


def print_cost(
    case: str, row_count: int, cost: Cost, reference: Cost | None = None, target: str = ""
) -> None:
    ratio = f"{cost.seconds / reference.seconds:.3f}" if reference else ""
    memory = f"{cost.peak_bytes / 1e9:.2f}" if cost.peak_bytes else ""
    print_row(case, f"{row_count:,}" if row_count else "", f"{cost.seconds:.2f}", ratio, target, memory)


@cache
def simulate_market(row_count: int) -> Path:
    """A data directory from a new seed, so that no cached result applies."""
    directory = Path(f"market-{row_count}").absolute()
    options = ("--firms", row_count // YEAR_COUNT, "--seed", random.randrange(10**9))
    measure_command("peerbeat", "simulate", "--out", directory, *options)
    return directory
