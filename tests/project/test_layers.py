"""The source keeps to its layers, and the core knows no runtime."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Each imports only from itself and from those before it.
LAYERS = [
    "base",
    "graph",
    "recognise",
    "rules",
    "forms",
    "pixels",
    "pipeline",
    "native",
    "frames",
    "readers",
    "inputs",
    "configs",
    "diagnosis",
    "settings",
    "adapter",
    "verbs",
    "verify",
    "measure",
    "api",
    "hooks",
    "cli",
]
ADAPTERS = {
    "ort_transforms": {"onnx", "onnx_ir", "onnxruntime"},
    "ov_normplugin": {"openvino"},
}
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("normplugin", *ADAPTERS)
    for path in (ROOT / package).rglob("*.py")
}


def imports(module):
    """Those inside functions count too. Those for the type checker alone are never run."""
    pending = [ast.parse(SOURCES[module].read_text(encoding="utf-8"))]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in SOURCES else node.module for name in names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)


def imports_by_name(module):
    """Those that ``lazily`` and ``import_module`` are given as text."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text(encoding="utf-8"))):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if called.endswith("import_module") and isinstance(node.args[0], ast.Constant):
            yield node.args[0].value
        elif called == "lazily" and len(node.args) == 3:
            package = getattr(node.args[0], "value", module)
            names = [node.args[2], *(keyword.value for keyword in node.keywords)]
            yield from (f"{package}.{name.value}" for name in names)


IMPORTS = {module: {*imports(module), *imports_by_name(module)} for module in SOURCES}


def test_imports_by_name_are_seen():
    assert "normplugin.readers.hub" in IMPORTS["normplugin.readers"]


def test_the_core_has_no_loose_modules():
    top = {name.split(".")[1] for name in SOURCES if name.startswith("normplugin.")}
    assert top == {*LAYERS, "__main__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_earlier_ones(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    foreign = {*ADAPTERS, *set().union(*ADAPTERS.values())}
    for module in (name for name in SOURCES if f"{name}.".startswith(f"normplugin.{layer}.")):
        for package, *rest in (name.split(".") for name in IMPORTS[module]):
            assert package not in foreign, module
            assert package != "normplugin" or (rest and rest[0] in allowed), (module, rest)


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_an_adapter_imports_nothing_of_the_other(adapter):
    (other,) = set(ADAPTERS) - {adapter}
    used = {
        n.split(".")[0] for module in SOURCES if module.startswith(adapter) for n in IMPORTS[module]
    }
    assert not used & {other, *ADAPTERS[other]}


def test_there_are_no_cycles():
    ours = {module: (SOURCES.keys() & imports(module)) - {module} for module in SOURCES}
    assert len(list(graphlib.TopologicalSorter(ours).static_order())) == len(SOURCES)


@pytest.mark.parametrize("layer", ["graph", "recognise", "rules", "forms"])
def test_the_pipeline_names_no_runtime_or_operator_of_one(layer):
    names = re.compile(r"OpenVINO|ONNX|\bMVN\b|\bLRN\b|[a-zA-Z]Normalization\b|NormalizeL2")
    for path in (ROOT / "normplugin" / layer).rglob("*.py"):
        assert not names.findall(path.read_text(encoding="utf-8")), path
