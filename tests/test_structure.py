"""The layers of the package, its names, and the documentation of its public calls."""

import ast
import collections
import doctest
import graphlib
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import coffea_pol
from coffea_pol import friends, ttbar, wz, zz
from coffea_pol.ttbar import solvers

PACKAGE = Path(coffea_pol.__file__).parent
GROUND = {"core", "inputs", "storage", "inference", "physics"}
MACHINERY = {"running", "templates", "fit", "learning", "simulation", "report"}
PROCESSES = {"zz", "wz", "ttbar"}
# From the bottom. A folder may import from its own layer too, except that a process may not.
LAYERS = [
    GROUND,
    MACHINERY,
    {"diboson"},
    PROCESSES,
    {"studies"},
    {"registry.py", "friends.py"},
    {"workflows"},
    {"cli"},
    {"__main__.py"},
]
# `recipes` is in a wheel only.
NOT_CODE = {"__init__.py", "__pycache__", "py.typed", "recipes"}
NAME_OF_A_PROCESS = re.compile(
    r"(?i:(?<![a-z])[wz]z|qq[wz]z|ggzz|ttbar|ttpair)|tt̄|(?<![A-Za-z])LL(?![A-Za-z])"
)
# Formats that are read, whose own words these are.
WORDS_OF_FORMATS = {"inputs/ml.py": 1}
WORKFLOWS = {
    "run": ["run"],
    "merge": ["merge"],
    "report": ["report"],
    "templates": ["templates"],
    "fit": ["fit"],
    "simulate": ["simulate_zz", "simulate_wz", "simulate_ttbar"],
    "train": ["train"],
    "compare": ["compare_zz"],
    "compare_ttbar": ["compare_ttbar"],
    "demo": ["demo"],
}


def imports(path):
    """Yield each imported name as the list of its parts."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: a relative import would escape these checks"
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def files_of(entry, pattern="*.py"):
    return [entry] if entry.is_file() else sorted(entry.rglob(pattern))


def unlisted(package):
    return {entry.name for entry in package.iterdir()} - NOT_CODE - set().union(*LAYERS)


def upward_imports(package):
    faults = []
    for height, layer in enumerate(LAYERS):
        for name in layer:
            beside = {name} if layer is PROCESSES else layer
            allowed = {each.removesuffix(".py") for each in beside.union(*LAYERS[:height])}
            for path in files_of(package / name):
                ours = {
                    parts[1] for parts in imports(path) if parts[0] == "coffea_pol" and parts[1:]
                }
                faults += [(path.name, target) for target in ours - allowed - {"__version__"}]
    return faults


def named_processes(package):
    """Count the lines below the process layer that name a process, by file."""
    counts = collections.Counter()
    for name in GROUND | MACHINERY:
        for path in [*files_of(package / name), *files_of(package / name, "*.jinja")]:
            lines = filter(NAME_OF_A_PROCESS.search, path.read_text().splitlines())
            counts[path.relative_to(package).as_posix()] += len(list(lines))
    return dict(+counts)


def test_every_folder_has_its_layer():
    assert not unlisted(PACKAGE)


def test_no_folder_imports_from_above():
    assert not upward_imports(PACKAGE)


def test_nothing_below_the_processes_names_one():
    assert named_processes(PACKAGE) == WORDS_OF_FORMATS


def test_those_checks_can_fail(tmp_path):
    for name, text in {
        "extras/more.py": "",
        "fit/spin.py": "from coffea_pol import zz",
        "running/kinds.py": "KIND = 'qqZZ'",
        "report/page.html.jinja": "<h1>f_LL</h1>",
        "zz/tops.py": "import coffea_pol.ttbar.api",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    assert unlisted(tmp_path) == {"extras"}
    assert upward_imports(tmp_path) == [("spin.py", "zz"), ("tops.py", "ttbar")]
    assert set(named_processes(tmp_path)) == {
        "fit/spin.py",
        "running/kinds.py",
        "report/page.html.jinja",
    }


def test_torch_is_for_training_and_onnxruntime_for_inference():
    def users(library):
        paths = (p for p in PACKAGE.rglob("*.py") if any(n[0] == library for n in imports(p)))
        return {path.parent.name for path in paths}

    assert users("torch") == {"learning", "training", "zz_paper", "ttbar_paper"}
    assert users("onnxruntime") == {"inference"}


def test_modules_form_no_cycle():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for name, path in modules.items():
        named = {".".join(each) for parts in imports(path) for each in (parts, parts[:-1])}
        graph[name] = named & set(modules)
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("coffea_pol.core.errors") < order.index("coffea_pol.cli.app")


def test_a_class_name_means_one_thing():
    homes = collections.defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path.relative_to(PACKAGE).as_posix())
    # Each process has the public `Processor`.
    assert {name: paths for name, paths in homes.items() if len(paths) > 1}.keys() == {"Processor"}


def test_the_help_imports_nothing_heavy():
    code = (
        "import sys, typer, coffea_pol.cli.app as cli; typer.main.get_command(cli.build_app());"
        "print(*{'numpy', 'awkward', 'coffea', 'numba', 'fsspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_the_public_names_are_these():
    assert sorted(zz.__all__) == [
        "CHANNELS", "Processor", "Status", "attach", "features", "label", "predict", "select",
    ]  # fmt: skip
    assert sorted(wz.__all__) == sorted([*zz.__all__, "predict_weights"])
    assert sorted(ttbar.__all__) == [
        "Processor", "Status", "attach", "card", "choose", "objects", "predict", "predict_tops",
        "smear", "variables",
    ]  # fmt: skip
    assert friends.__all__ == ["attach"]


def public_calls():
    for module in (zz, wz, ttbar, ttbar.variables, solvers, friends):
        for name in module.__all__:
            if name == "Processor" or inspect.isfunction(getattr(module, name)):
                yield pytest.param(getattr(module, name), id=f"{module.__name__}.{name}")
    for module_name, names in WORKFLOWS.items():
        module = importlib.import_module(f"coffea_pol.workflows.{module_name}")
        yield from (pytest.param(getattr(module, name), id=name) for name in names)


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("call", list(public_calls()))
def test_a_public_call_is_described_and_its_example_runs(call):
    text = inspect.getdoc(call)
    signature = inspect.signature(call)
    for name, parameter in signature.parameters.items():
        assert parameter.annotation is not parameter.empty
        assert re.search(rf"^    \**{name}: ", text, re.MULTILINE), name
    assert ("Returns:" in text) == (signature.return_annotation is not None)
    if call.__name__ == "train":
        pytest.importorskip("torch", reason="needs the train extra")
    example = doctest.DocTestParser().get_doctest(text, {}, call.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", ["analysis", "components"])
def test_the_examples_of_the_interface_run(name):
    failed, attempted = doctest.testmod(importlib.import_module(f"coffea_pol.core.{name}"))
    assert attempted
    assert not failed
