"""What a chapter writes with: the study's facts, the number formats, and blocks of users' text."""

import json
from collections.abc import Iterable

import yaml
from IPython.display import Markdown

from peerbeat.analysis.results import Study
from peerbeat.report.display import escape_markdown
from peerbeat.report.facts import Facts
from peerbeat.report.formats import *  # noqa: F403 (chapters call the number formats through this module)
from peerbeat.report.formats import UNDEFINED, spread_with_limits


def collect_facts(study: Study) -> Facts:
    return Facts(study)


def evidence(study: Study) -> str:
    """The audit's result in plain text, for use outside the book."""
    facts = Facts(study)
    if not study.audit.strategy:
        return f"These data cannot support the audit. {facts.verdict.obstacle}"
    spread = spread_with_limits(study.audit.strategy.performance.spread)
    return (
        f"We tested {facts.audit.size}, on the accounts of {facts.audit.years}. Buying the model’s top fifth "
        f"and selling its bottom fifth earned {spread} after costs. The verdict is “{facts.verdict.name}”."
    )


def math(text: str) -> Markdown:
    """A formatted number for use between dollar signs, where Quarto's escaping would show."""
    tex = text.replace("−", "-").replace(",", "{,}").replace("%", r"\%")
    return Markdown(tex.replace(UNDEFINED, rf"\text{{{UNDEFINED}}}"))


def list_faults(study: Study) -> Markdown:
    return _format_list(study.audit.faults)


def list_cautions(study: Study) -> Markdown:
    return _format_list(study.audit.cautions)


def list_notes(study: Study) -> Markdown:
    return _format_list(study.provenance.notes)


def list_findings(study: Study) -> Markdown:
    return _format_list(finding.summary for finding in study.diagnostics.findings)


def show_settings(study: Study) -> Markdown:
    return _format_yaml(study.provenance.study_text)


def show_exclusion(study: Study) -> Markdown:
    suspect = study.audit.strategy and study.audit.strategy.suspect
    return _format_yaml(suspect.exclusion if suspect else "")


def _format_list(messages: Iterable[str]) -> Markdown:
    """Without the backticks that mark names in a terminal."""
    return Markdown(
        "".join(f"- {escape_markdown(message.replace('`', ''))}\n" for message in messages) + "\n"
    )


def _format_yaml(text: str) -> Markdown:
    """Quarto finds shortcodes and fences even in a code block, so values that may hold one are escaped."""
    for token in reversed(list(yaml.scan(text))):
        if isinstance(token, yaml.ScalarToken) and any(mark in token.value for mark in ("{", "``", "\n")):
            quoted = json.dumps(token.value, ensure_ascii=False).replace("{", r"\x7b").replace("`", r"\x60")
            text = text[: token.start_mark.index] + quoted + text[token.end_mark.index :]
    return Markdown(f"```yaml\n{text.strip()}\n```")
