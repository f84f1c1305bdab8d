"""Imports run one way: each part of the package uses only its own layer and those before it."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src" / "peerbeat"
LAYERS = [
    "errors terminal paths messages formulas schema settings config dataset",
    "inputs",
    "simulation",
    "stats",
    "checks",
    "snapshots loading",
    "analysis",
    "report",
    "rendering",
    "book cli __init__ __main__",
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer.split()}


def find_imports():
    """For each part, the other parts that it imports, even late or only for types."""
    found = {}
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        names = []
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names += [f"{node.module}.{alias.name}" for alias in node.names]
        used = {name.split(".")[1] for name in names if name.startswith("peerbeat.")}
        found.setdefault(part, set()).update(used - {part})
    return found


def test_no_part_imports_from_a_later_layer():
    found = find_imports()
    assert [(part, other) for part in found for other in found[part] if RANK[other] > RANK[part]] == []


def test_the_parts_within_a_layer_form_no_cycle():
    order = list(TopologicalSorter(find_imports()).static_order())
    assert order.index("errors") < order.index("cli")
