"""A formula does arithmetic on columns, and nothing else."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from peerbeat.errors import InputError
from peerbeat.formulas import Formula

nan = np.nan
ROWS = pd.DataFrame(
    {"a": [1.0, 0, nan, -4], "return": [2.0, 2, 2, 2], "net sales": [3.0, 6, 9, 12], "kind": [*"xyz", None]}
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(`net sales` - a) / return", [1, 3, nan, 8]),
        ("1 / a", [1, nan, nan, -0.25]),
        ("1 / (1 / a)", [1, nan, nan, -4]),
        ("fill(1 / a, -return) * 1e1", [10, -20, -20, -2.5]),
        ("a ** 2 + sqrt(4) * floor(a / 3)", [3 - 2, 0, nan, 12]),
        ("a ** 0", [1, 1, nan, 1]),
        ("exp(1000 * a)", [nan, 1, nan, 0]),
        ("min(a, 0) + max(a, return)", [2, 2, nan, -2]),
        ("a > 0", [1, 0, nan, 0]),
        ("2 * (a < 0 or a in [1])", [2, 0, nan, 2]),
        ("log(a)", [0, nan, nan, nan]),
        ("abs(a) + 1 / 0", [nan] * 4),
        ("lag(`net sales`) + lag(abs(a), 2)", [nan, nan, 7, 9]),
    ],
)
def test_arithmetic(text, expected):
    np.testing.assert_array_equal(Formula(text).evaluate(ROWS, pd.Series.shift), expected)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('kind == "x" or a < 0', [0, 3]),
        ("kind in ['y', 'z'] and `net sales` / 3 != 2", [2]),
        ('kind != ""', [0, 1, 2]),
        ('kind < "y"', [0]),
        ("-1 < a <= 1", [0, 1]),
        ("a not in (1, -4)", [1, 2]),
        ('kind == "a `b` and \\c"', []),
    ],
)
def test_conditions(text, kept):
    assert list(ROWS.index[Formula(text, "where").evaluate(ROWS)]) == kept


@pytest.mark.parametrize(
    ("text", "use", "fault"),
    [
        ("a.real", "signal", "holds `a.real`"),
        ("open(a)", "signal", "holds `open(a)`"),
        ("a[0]", "signal", "holds `a[0]`"),
        ("'a' * 9", "signal", "not allowed"),
        ("net sales", "signal", "backticks"),
        ("a # b", "signal", "cannot be read"),
        ("lag(a, -1)", "signal", "looks into the future"),
        ("lag(a, 1.5)", "signal", "whole number"),
        ("lag(a, a)", "signal", "whole number"),
        ("lag(2)", "signal", "lag(column, years)"),
        ("fill(a)", "signal", "fill(column, y)"),
        ("+".join("a" * 200), "signal", "too long"),
        ("lag(a)", "columns", "only a signal"),
        ("kind = 'x'", "where", "compare with =="),
        ("a", "where", "not a comparison"),
        ("kind in 'xy'", "where", "needs a list"),
        ("kind in ['x', 1]", "where", "mixes text"),
        ("'kind' == 'x'", "where", "no column"),
        ("kind == 'x' or kind > 1", "where", "both text and numbers"),
    ],
)
def test_anything_else_is_quoted_and_its_fault_named(text, use, fault):
    with pytest.raises(InputError, match=f"{re.escape(text[:200])}.*{re.escape(fault)}"):
        Formula(text, use)


def test_a_formula_is_a_value_that_knows_its_columns():
    formula = Formula("log(`net sales`) / lag(return) - log")
    assert formula.names == ("net sales", "return", "log")
    assert {pickle.loads(pickle.dumps(formula))} == {Formula(formula.text)}


def test_reading_a_formula_imports_no_data_library():
    code = "import sys, peerbeat.formulas as f; f.Formula('a / b'); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
