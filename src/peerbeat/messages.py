"""Pieces of the sentences in refusals, notes and findings."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import SupportsFloat

EXAMPLE_COUNT = 3
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]")


def replace_control_characters(text: str) -> str:
    """With a space for each character that an SVG cannot hold."""
    return _NOT_IN_XML.sub(" ", text)


def format_quantity(number: SupportsFloat, noun: str) -> str:
    return f"{float(number):,.0f} {noun}{'' if float(number) == 1 else 's'}"


def format_examples(examples: Sequence[str], total: int | None = None) -> str:
    rest = (len(examples) if total is None else total) - EXAMPLE_COUNT
    shown = examples[:EXAMPLE_COUNT]
    separator = "; " if any(", " in example for example in shown) else ", "
    return separator.join(shown) + (f" and {rest:,} more" if rest > 0 else "")


def find_nearest_name(name: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(name.casefold(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def suggest_name(name: str, choices: Sequence[str]) -> str:
    match = find_nearest_name(name, choices)
    return f"Did you mean `{match}`?" if match else f"The choices are {', '.join(choices)}."
