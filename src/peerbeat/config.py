"""study.yml: the user's settings, and how to read their files."""

import keyword
import reprlib
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from peerbeat import schema
from peerbeat.errors import InputError
from peerbeat.formulas import Formula
from peerbeat.messages import replace_control_characters, suggest_name
from peerbeat.schema import Column, get_canonical_name, normalize_column_name
from peerbeat.settings import COURSE_SIGNALS, RESERVED, Settings, Signal

MAX_SIGNALS, MAX_CHARACTERS, MAX_DEPTH, MAX_ERRORS = 8, 500_000, 10, 5
# The keys that still apply to a panel once it has been read.
_PLAIN_KEYS = {"last_training_year", "winsorize", "threshold", "extra_signals", "record", "universe"}
SETTINGS_KEYS = {*_PLAIN_KEYS, "signals", "audit"}


def _redact_paths(patterns: tuple[str, ...]) -> str | list[str]:
    """The settings are published, so a path outside the data directory is cut to its file name."""
    paths = map(PureWindowsPath, patterns)
    names = [path.name if path.anchor or ".." in path.parts else path.as_posix() for path in paths]
    return names[0] if len(names) == 1 else names


def _require_keys(*columns: Column) -> AfterValidator:
    choices = [*dict.fromkeys(name for column in columns for name in (column.name, *column.replaces))]

    def check_keys(mapping: dict[str, str]) -> dict[str, str]:
        for name in mapping:
            if name not in choices:
                hint = suggest_name(name, choices)
                raise ValueError(f"`{name}` is not a known column. Our name comes first. {hint}")
        return mapping

    return AfterValidator(check_keys)


Name = Annotated[str, StringConstraints(min_length=1)]
Status = Annotated[str, StringConstraints(min_length=1, to_lower=True)]
Share = Annotated[float, Field(ge=0, le=1)]
Condition = Annotated[Name, AfterValidator(lambda text: Formula(text, "where").text)]
_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Patterns = Annotated[tuple[Name, ...], _AS_LIST, PlainSerializer(_redact_paths)]


class _Section(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True):
    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"formula": given} if "formula" in cls.model_fields else given
        empty = [key for key in cls.model_fields if given.get(key) in ("", "~", "null")]
        return {key: value for key, value in given.items() if key not in empty}


class Exclusion(_Section, frozen=True):
    firm: Name
    year: int
    column: Name


class SignalEntry(_Section, frozen=True):
    formula: Name
    label: Annotated[Name, AfterValidator(lambda text: " ".join(text.split()))] | None = None
    fitted_through: int | None = Field(default=None, ge=1800, le=2200)
    point_in_time: bool = False


class Prices(_Section, frozen=True):
    file: Annotated[Patterns, Field(min_length=1)]
    columns: Annotated[dict[str, Name], _require_keys(*schema.PRICE_TABLE)] = {}
    where: Condition | None = None


class Audit(_Section, frozen=True):
    active_statuses: tuple[Status, ...] = Settings.active_statuses
    failed_statuses: tuple[Status, ...] = Settings.failed_statuses
    failure_return: float = Field(default=Settings.failure_return, ge=-1, le=0)
    smallest_share_dropped: float = Field(default=Settings.smallest_share_dropped, ge=0, lt=1)
    min_industry_size: int = Field(default=Settings.min_industry_size, ge=1)
    cost: float = Field(default=Settings.cost, ge=0, le=0.1)
    includes_delisted_firms: bool = False


class Config(_Section, frozen=True):
    source: str | None = None
    paper: Literal["a4", "letter"] = "a4"
    panel: Patterns = ()
    firms: Patterns = ()
    prices: Prices | None = None
    columns: Annotated[dict[str, Name], _require_keys(*schema.PANEL.values(), *schema.FIRM_LIST)] = {}
    where: Condition | None = None
    universe: Name | None = None
    missing: tuple[Name, ...] = ()
    dates: Literal["day_first", "month_first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    scale: dict[str, float] = {}
    negative_prices: Literal["missing", "midpoint"] = "missing"
    exclude: tuple[Exclusion, ...] = ()
    signals: dict[str, SignalEntry] = {
        signal.name: SignalEntry(formula=signal.formula, label=signal.label) for signal in COURSE_SIGNALS
    }
    last_training_year: int = Settings.last_training_year
    winsorize: tuple[Share, Share] = Settings.winsorize
    threshold: float = Field(default=Settings.threshold, gt=0, lt=1)
    extra_signals: tuple[Name, ...] = ()
    record: bool = Settings.record
    audit: Audit = Audit()
    compare_with: Name | None = None
    snapshots: bool = True

    @field_validator("signals")
    @classmethod
    def _check_signal_names(cls, signals: dict[str, SignalEntry]) -> dict[str, SignalEntry]:
        if not 1 <= len(signals) <= MAX_SIGNALS:
            raise ValueError(f"Give 1 to {MAX_SIGNALS} signals, not {len(signals)}.")
        for name in signals:
            if not name.isidentifier():
                raise ValueError(f"`{name}` cannot name a signal. Use a letter, then letters, digits or _.")
            if name in RESERVED or keyword.iskeyword(name):
                raise ValueError(f"`{name}` is a reserved word. Give the signal another name.")
        if len({signal.label or name for name, signal in signals.items()}) < len(signals):
            raise ValueError("Give each signal a label of its own.")
        return signals

    @model_validator(mode="after")
    def _check_values(self) -> Config:
        if not self.winsorize[0] < 0.5 < self.winsorize[1]:
            raise InputError("`winsorize` takes a low and a high fraction, such as [0.01, 0.99].")
        if len({name.casefold() for name in self.extra_signals}) < len(self.extra_signals):
            raise InputError("`extra_signals` must list each signal once.")
        if zeroed := [name for name, factor in self.scale.items() if factor == 0]:
            raise InputError(f"`scale` would make every `{zeroed[0]}` zero. Give another factor.")
        later = ["adjprice_lagged", "delisting_return", "status", *schema.BOOKKEEPING]
        later = [normalize_column_name(name) for key in later for name in (key, self.columns.get(key, key))]
        for formula in self.list_formulas():
            if not formula.names:
                raise formula.make_error("uses no column")
            for name in formula.names:
                if normalize_column_name(name) in later:
                    raise formula.make_error(f"looks into the future: `{name}` is unknown at the year's end")
                column = schema.PANEL.get(get_canonical_name(name))
                if formula.use == "signal" and column and column.kind == "text":
                    raise formula.make_error(f"uses `{name}`, which is text")
        return self

    def list_formulas(self) -> list[Formula]:
        """The formulas that the study evaluates on the panel: `universe`, then the signals."""
        universe = [Formula(self.universe, "universe")] if self.universe else []
        return [*universe, *(Formula(signal.formula) for signal in self.signals.values())]

    def build_settings(self) -> Settings:
        signals = [
            Signal(name, label=entry.label or name, **entry.model_dump(exclude={"label"}))
            for name, entry in self.signals.items()
        ]
        given, course = (
            [(signal.name, normalize_column_name(signal.formula)) for signal in group]
            for group in (signals, COURSE_SIGNALS)
        )
        if given == course:
            signals = [
                replace(signal, formula=default.formula, step=default.step, examples=default.examples)
                for default, signal in zip(COURSE_SIGNALS, signals, strict=True)
            ]
        values = self.model_dump(include=_PLAIN_KEYS) | self.audit.model_dump()
        return Settings(signals=tuple(signals), **values)

    def format_yaml(self) -> str:
        """The settings in force, as a study.yml."""
        values = self.model_dump(mode="json", exclude_none=True)
        values = {key: value for key, value in values.items() if value not in ([], {})}
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=72)


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc, unused-ignore]
    """Leaves every value as text, so that `007` and `NO` stay firms. Bounds the depth and the size."""

    depth = size = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        size_before, self.depth = self.size, self.depth + 1
        if self.depth > MAX_DEPTH:
            raise InputError(f"Brackets or indentation are nested over the limit of {MAX_DEPTH} levels.")
        node: Any = super().compose_node(parent, index)
        # An alias returns a node that has a `size` already.
        self.size += getattr(node, "size", 1 + len(node.value))
        node.size, self.depth = self.size - size_before, self.depth - 1
        if self.size > MAX_CHARACTERS:
            raise InputError(f"Its aliases expand to over the limit of {MAX_CHARACTERS:,} characters.")
        return node

    def construct_scalar(self, node: Any) -> str:
        return replace_control_characters(super().construct_scalar(node))

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        first_nodes: dict[Hashable, yaml.Node] = {}
        for key in (key for key, _ in node.value if isinstance(key.value, str)):
            if key.value.count(")") > key.value.count("("):
                raise InputError("Inside curly brackets, put quotes around a formula that holds a comma.")
            if first_nodes.setdefault(key.value, key) is not key:
                problem = f"`{key.value[:60]}` appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        if path.stat().st_size > MAX_CHARACTERS:
            raise InputError(f"It is over the limit of {MAX_CHARACTERS:,} bytes.")
        return Config.model_validate(yaml.load(path.read_bytes(), _TextLoader) or {})
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(
            f"{path.name}{line}: {str(error.problem)[:200]}. Write each `key: value` once, indent with "
            "spaces, and put quotes around a value that holds a colon or starts with ` or *."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from None
    except (ValidationError, InputError) as error:
        problems = (
            map(_describe_error, error.errors()) if isinstance(error, ValidationError) else [str(error)]
        )
        lines = [f"{path.name}: {problem[:700]}" for problem in islice(problems, MAX_ERRORS)]
        raise InputError("\n".join(lines)) from None


def _describe_error(error: Mapping[str, Any]) -> str:
    path = [f"entry {part + 1}" if isinstance(part, int) else f"`{part[:60]}`" for part in error["loc"]]
    location = ", ".join(path) or "the file"
    match error["type"], error["loc"]:
        case "extra_forbidden", [key] if key in Audit.model_fields:
            return f"{location} belongs under `audit:`, indented."
        case "extra_forbidden", [*parents, key]:
            sections = {"audit": Audit, "exclude": Exclusion, "prices": Prices, "signals": SignalEntry}
            section: Any = sections[parents[0]] if parents else Config
            return f"{location} is not a known key. {suggest_name(key, list(section.model_fields))}"
        case "missing", _:
            return f"{location} needs a value."
        case "tuple_type", _:
            return f"{location} must be a list, in square brackets."
        case "model_type" | "dict_type", _:
            return f"{location} must hold `key: value` pairs, with a space after each colon."
        case "value_error", _:
            return f"{location}: {error['ctx']['error']}"
    return f"{location} is {reprlib.repr(error['input'])}. {error['msg']}."
