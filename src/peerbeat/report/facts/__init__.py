"""The named facts that chapters put into their sentences.

`describe_TOPIC(study)` returns one topic's facts. A string is `facts.TOPIC.NAME` in an inline expression, and
a true Boolean is the `when-meta` condition `TOPIC-NAME`. Released names stay, since users' chapters use them.
"""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from peerbeat.analysis.results import Study
from peerbeat.errors import InsufficientDataError
from peerbeat.report.facts import audit, baseline
from peerbeat.report.formats import SIMULATED, UNDEFINED

TOPICS = {
    name.removeprefix("describe_"): function
    for name, function in (vars(baseline) | vars(audit)).items()
    if name.startswith("describe_")
}


class UnavailableTopic:
    """Quarto executes hidden text too, so the facts of a topic that the data cannot support need a value."""

    def __getattr__(self, name: str) -> str:
        return UNDEFINED


class Facts:
    """A study's facts. Each topic is computed on first use."""

    def __init__(self, study: Study) -> None:
        self._study = study

    def __getattr__(self, topic: str) -> Any:
        if topic not in TOPICS:
            raise AttributeError(f"There are no facts on `{topic}`. The topics are {', '.join(TOPICS)}.")
        setattr(self, topic, UnavailableTopic())
        with suppress(InsufficientDataError):
            setattr(self, topic, SimpleNamespace(TOPICS[topic](self._study)))
        return getattr(self, topic)

    def get_values(self) -> dict[str, str | bool]:
        """Every available fact, by its expression or its condition."""
        values: dict[str, str | bool] = {}
        for topic in TOPICS:
            values[f"has-{topic}"] = isinstance(getattr(self, topic), SimpleNamespace)
            for name, value in vars(getattr(self, topic)).items():
                key = (
                    f"facts.{topic}.{name}" if isinstance(value, str) else f"{topic}-{name}".replace("_", "-")
                )
                values[key] = value if isinstance(value, str) else bool(value)
        return values


def describe_edition(study: Study) -> dict[str, Any]:
    """What the theme needs: each page's data label, the paper size, and the conditions that hold."""
    facts, provenance = Facts(study), study.provenance
    years, file_hash = facts.data.years, f"SHA-256 {provenance.sha256[:12]}"
    labels = [f"Data: {facts.data.source}. Years {years}; file {file_hash}.", f"Data {years}, {file_hash}"]
    if provenance.simulated:
        labels = [
            "This edition’s firms are simulated, so their results say nothing about real stocks.",
            SIMULATED,
        ]
    if study.audit.faults:  # a reader may open any page first
        labels = [
            f"{labels[0]} The data have a fault, so the verdict is withheld.",
            f"{labels[1]}. Verdict withheld",
        ]
    flags = facts.get_values() | {
        "simulated": provenance.simulated,
        "course-signals": study.settings.has_course_signals,
    }
    return {
        "simulated": provenance.simulated,
        "label": labels[0],
        "short_label": labels[1],
        "flags": [name for name, value in flags.items() if value is True],
        "paper": provenance.paper,
    }
