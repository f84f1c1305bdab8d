"""The formulas of study.yml. They are untrusted input, so only the operations listed here can run."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Literal

lazy import numpy as np
lazy import pandas as pd

from peerbeat.errors import InputError

MAX_LENGTH, MAX_DEPTH, MAX_LAG = 20_000, 100, 50
# NumPy's name for each operation. NumPy is imported only when a formula is evaluated.
_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_SIGNS = {ast.USub: "negative", ast.UAdd: "positive"}
_FUNCTIONS = {(name, 1): name for name in ("log", "abs", "sqrt", "exp", "floor")}  # by name and arity
_FUNCTIONS |= {("min", 2): "minimum", ("max", 2): "maximum"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_SYNTAX = (
    "numbers, columns (in backticks if they hold other signs), + - * / **, comparisons, log(x), abs(x), "
    "sqrt(x), exp(x), floor(x), min(x, y), max(x, y), fill(column, y) and lag(column, years)"
)
# A string, a header in backticks, or a word. Words become placeholders so that `return` can be a column.
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|`([^`]+)`|(?<![\w.])(?!(?:and|or|not|in)\b)([^\W\d]\w*)""")
# A date that would be computed as arithmetic, or be sorted as text by its day or month.
_UNORDERED_DATE = re.compile(r"\d+ ([-/]) \d+ \1 \d+|'\d\d?([-/. ])\w+\2\d{2,4}'")

type Columns = Mapping[str, pd.Series] | pd.DataFrame
type Lag = Callable[[pd.Series, int], pd.Series]
type Evaluator = Callable[[Columns, Any], Any]


@dataclass(frozen=True)
class Formula:
    """Validated on construction. `where` and `universe` are conditions; the other uses give numbers."""

    text: str
    use: Literal["signal", "columns", "where", "universe"] = "signal"

    def __post_init__(self) -> None:
        self._compile_root()

    @cached_property
    def tree(self) -> ast.expr:
        """The expression, in which each `Name` is a column as the formula spells it, or a function."""
        if len(self.text) > MAX_LENGTH:
            raise self.make_error(f"is too long: the limit is {MAX_LENGTH:,} characters")
        words: list[str] = []

        def replace_token(token: re.Match[str]) -> str:
            words.append(token[1] or token[2])
            return f" _{len(words) - 1} " if words[-1] else token[0].replace("\\", "\\\\")

        try:
            tree = ast.parse(f"({_TOKEN.sub(replace_token, self.text)})", mode="eval").body
            level: list[ast.AST] = [tree]
            for _ in range(MAX_DEPTH + 3):  # the root, and a leaf's context node, are not nesting
                for node in level:
                    if isinstance(node, ast.Name):
                        node.id = words[int(node.id[1:])]
                level = [child for node in level for child in ast.iter_child_nodes(node)]
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise self.make_error(
                "cannot be read. Close every bracket, compare with ==, put quotes around a date, and put "
                "backticks around a name with spaces"
            ) from None
        if level:
            raise self.make_error(f"is too long: the limit is {MAX_DEPTH} nested operations")
        return tree

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns that it uses, each once, from left to right."""
        return _find_columns(self.tree)

    @cached_property
    def text_names(self) -> frozenset[str]:
        """The columns that it compares with text. The others are numbers."""
        comparisons = [node for node in ast.walk(self.tree) if isinstance(node, ast.Compare)]
        return frozenset(name for node in comparisons if _has_text(node) for name in _find_columns(node))

    def list_comparands(self, name: str) -> tuple[list[Any], set[str]]:
        """The literals and the other columns in the comparisons that use `name`."""
        tests = [n for n in ast.walk(self.tree) if isinstance(n, ast.Compare) and name in _find_columns(n)]
        literals = [node.value for test in tests for node in ast.walk(test) if isinstance(node, ast.Constant)]
        return literals, {other for test in tests for other in _find_columns(test)} - {name}

    def evaluate(self, columns: Columns, lag: Lag | None = None) -> pd.Series:
        """`lag(values, n)` gives the values of n years before. A formula with no column gives one number."""
        with np.errstate(all="ignore"):
            return self._compile_root()(columns, lag)

    def evaluate_terms(self, columns: Columns) -> Iterator[tuple[tuple[str, ...], pd.Series]]:
        """For each operand of a condition's outermost `and`: its columns, and the rows that meet it."""
        root = self.tree
        for term in root.values if isinstance(root, ast.BoolOp) and isinstance(root.op, ast.And) else [root]:
            with np.errstate(all="ignore"):
                is_met = self._compile_condition(term, propagate_missing=False)(columns, None) == 1
            yield _find_columns(term), is_met

    def make_error(self, problem: str) -> InputError:
        return InputError(f'The formula "{self.text[:200]}{"…" * (len(self.text) > 200)}" {problem}.')

    def _compile_root(self) -> Evaluator:
        if self.use in ("signal", "columns"):
            return self._compile(self.tree)
        condition = self._compile_condition(self.tree, propagate_missing=False)
        return lambda columns, lag: condition(columns, lag) == 1

    def _compile(self, node: ast.expr) -> Evaluator:
        """Return the function that computes a numeric `node`, or raise if `node` is not allowed."""
        match node:
            case ast.Name(id=name) if name in self.text_names:
                raise self.make_error(f"uses `{name}` as both text and numbers")
            case ast.Name(id=name):
                return lambda columns, _: _convert_to_numbers(columns[name])
            case ast.Constant(value=int() | float() as number) if number < 1e300:
                return lambda *_: float(number)
            case ast.UnaryOp() if type(node.op) in _SIGNS:
                return _bind(_SIGNS[type(node.op)], self._compile(node.operand))
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _bind(_OPERATORS[type(node.op)], self._compile(node.left), self._compile(node.right))
            case ast.Call(ast.Name(name), arguments, []) if (name, len(arguments)) in _FUNCTIONS:
                return _bind(_FUNCTIONS[name, len(arguments)], *map(self._compile, arguments))
            case ast.Call(ast.Name("fill"), [column, default], []) if _find_columns(column):
                values, fill = self._compile(column), self._compile(default)
                return lambda *scope: values(*scope).fillna(fill(*scope))
            case ast.Call(ast.Name("lag"), [column] | [column, _], []) if _find_columns(column):
                years, values = self._parse_lag(node.args[1:]), self._compile(column)
                return lambda columns, lag: lag(values(columns, lag), years)
            case ast.Compare() | ast.BoolOp():
                return self._compile_condition(node, propagate_missing=True)
        raise self.make_error(f"holds `{ast.unparse(node)[:60]}`, which is not allowed. Use {_SYNTAX}")

    def _parse_lag(self, arguments: list[ast.expr]) -> int:
        years = ast.unparse(arguments[0]) if arguments else "1"
        if self.use not in ("signal", "universe"):
            raise self.make_error("uses `lag`, which only a signal or `universe` may")
        if years not in map(str, range(1, MAX_LAG + 1)):
            problem = "looks into the future" if years.startswith("-") else f"lags by {years[:20]}"
            raise self.make_error(f"{problem}. A lag is a whole number of years, from 1 to {MAX_LAG}")
        return int(years)

    def _compile_condition(self, node: ast.expr, propagate_missing: bool) -> Evaluator:
        """The result is 1 or 0. With a missing side it is missing, or else only `!=` and `not in` hold."""
        if isinstance(node, ast.BoolOp):
            parts = [self._compile_condition(part, propagate_missing) for part in node.values]
        elif isinstance(node, ast.Compare):
            tests = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
            parts = [self._compile_comparison(test, *sides, propagate_missing) for test, sides in tests]
        else:
            raise self.make_error('is not a comparison, such as indfmt == "INDL" or year >= 2000')
        ufunc = "maximum" if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) else "minimum"
        return lambda *scope: reduce(getattr(np, ufunc), (part(*scope) for part in parts))

    def _compile_comparison(
        self, test: ast.cmpop, left: ast.expr, right: ast.expr, propagate_missing: bool
    ) -> Evaluator:
        is_membership = isinstance(test, ast.In | ast.NotIn)
        choices = right.elts if is_membership and isinstance(right, ast.List | ast.Tuple) else []
        if is_membership and (not choices or _find_columns(right)):
            raise self.make_error('needs a list of values after `in`, such as [1, 2] or ["A", "B"]')
        if not _find_columns(left) + _find_columns(right):
            raise self.make_error("compares no column. Put backticks, not quotes, around a column's name")
        is_text = _has_text(left) or _has_text(right)
        is_ordering = not is_membership and not isinstance(test, ast.Eq | ast.NotEq)
        if is_ordering and any(_UNORDERED_DATE.fullmatch(ast.unparse(side)) for side in (left, right)):
            raise self.make_error('needs each date in quotes and with the year first, as in "2015-12-31"')
        sides = list(map(self._compile_text if is_text else self._compile, [left, *(choices or [right])]))
        is_nullable = propagate_missing and not is_text  # an empty cell is the text ""

        def compare_sides(*scope: Any) -> pd.Series:
            first, *others = values = [side(*scope) for side in sides]
            if is_membership:
                result = first.isin(others) ^ isinstance(test, ast.NotIn)
            else:
                result = getattr(operator, _COMPARISONS[type(test)])(*values)
            if is_text and is_ordering:
                result &= (first != "") & (others[0] != "")  # an empty cell has no rank
            return (result * 1.0).mask(pd.isna(first) | pd.isna(others[0])) if is_nullable else result * 1.0

        return compare_sides

    def _compile_text(self, node: ast.expr) -> Evaluator:
        """`universe` ignores letter case, as industries and statuses do."""
        fold = self.use == "universe"
        match node:
            case _ if self.use == "signal":
                raise self.make_error("holds text, which is not allowed in a signal")
            case ast.Constant(value=str(text)):
                return lambda *_: text.lower() if fold else text
            case ast.Name(id=name) if fold:
                return lambda columns, _: columns[name].astype("str").fillna("").str.lower()
            case ast.Name(id=name):
                return lambda columns, _: columns[name].astype("str").fillna("")
        raise self.make_error("mixes text with numbers")


def _bind(ufunc: str, *operands: Evaluator) -> Evaluator:
    """Return the function that applies NumPy's `ufunc` to `operands`. An infinite result is missing."""

    def apply_ufunc(*scope: Any) -> Any:
        arguments = [operand(*scope) for operand in operands]
        result = getattr(np, ufunc)(*arguments)
        # In IEEE arithmetic NaN ** 0 and 1 ** NaN are 1.
        is_invalid = np.isinf(result) | (ufunc == "power" and np.isnan(sum(arguments)))
        return result * np.where(is_invalid, np.nan, 1) if is_invalid.any() else result

    return apply_ufunc


def _convert_to_numbers(values: pd.Series) -> pd.Series:
    """Industry codes are stored as categories of text."""
    if values.dtype == "category":
        values = pd.to_numeric(values.astype("str"), errors="coerce")
    return values.astype("float64")


def _find_columns(tree: ast.expr) -> tuple[str, ...]:
    functions = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in functions]
    return tuple(dict.fromkeys(node.id for node in sorted(names, key=lambda n: (n.lineno, n.col_offset))))


def _has_text(tree: ast.expr) -> bool:
    return any(isinstance(node, ast.Constant) and isinstance(node.value, str) for node in ast.walk(tree))
