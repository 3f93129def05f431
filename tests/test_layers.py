"""Imports point one way, and each engine is imported in one place."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import dat_spark

PACKAGE = Path(dat_spark.__file__).parent
# Each may import itself and those before it.
LAYERS = [
    *(
        "errors",
        "_zipped",
        "_util",
        "io",
        "corpus",
        "synthetic",
        "lm",
        "frozen",
        "adaptation",
        "evaluation",
    ),
    *("divergence", "mixture", "spark", "reports", "tracking", "workflows", "cli"),
    *("integrations", "__main__"),
]
# The Spark ML stages call the workflows, as the commands do, but can't move: saved ones name them.
# `Comparer` reads corpora as the workflows do, and the docs give its import path.
# `udf` opens a model as `pipeline` does, and needs pyspark.
ABOVE_THEIR_FOLDER = dict.fromkeys(
    ["spark/ml.py", "divergence/comparison.py", "spark/functions.py"], "workflows"
)
HOMES = {"pyspark": "spark", "delta": "spark", "mlflow": "tracking"}
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def faults_of(path):
    layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    highest = ABOVE_THEIR_FOLDER.get(path.relative_to(PACKAGE).as_posix(), layer)
    allowed = {"__version__", *LAYERS[: LAYERS.index(highest) + 1]}
    for top, *rest in imports_of(path):
        is_above = top == "dat_spark" and not (rest and rest[0] in allowed)
        is_stray = HOMES.get(top, layer) != layer
        if is_above or is_stray:
            yield f"{path.relative_to(PACKAGE)} imports {'.'.join([top, *rest])}"


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def test_no_modules_import_each_other():
    """An import inside a function, or for types alone, counts too."""
    paths = {module_name(path): path for path in MODULES}

    def module_of(parts):
        return next((name for name in map(".".join, (parts, parts[:-1])) if name in paths), None)

    graph = {name: set(map(module_of, imports_of(path))) - {None} for name, path in paths.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


def test_only_parts_ask_whether_a_model_has_a_part():
    asking = [path for path in MODULES if ".part(" in path.read_text()]
    assert asking
    assert [path for path in asking if PACKAGE / "adaptation/parts" not in path.parents] == []


def test_imports_point_one_way():
    assert [fault for path in MODULES for fault in faults_of(path)] == []
