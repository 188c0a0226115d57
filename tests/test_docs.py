"""The manual builds without warnings, its examples work, and its reference is the code's."""

import ast
import re
import runpy
import subprocess
import sys

import pytest
from helpers import nanoevents
from manual import DOCS, ROOT, run_page

from coffea_pol import registry, ttbar, wz, zz

# The other pages use the files that this one makes.
FIRST = DOCS / "how_to/add_columns.md"
OTHERS = [page for page in sorted(DOCS.rglob("*.md")) if page.parent.name != "tutorials"]
PAGES = list(dict.fromkeys([FIRST, *OTHERS, ROOT / "README.md"]))
# Columns that only some models, labels or objects give.
OPTIONAL = {"flavour_z1", "LL_error", "weight_factor", "LU", "UL", "LL_12", "UU_12"}


def names_in(meanings):
    return {name for names in meanings for name in names.split()}


@pytest.mark.usefixtures("quick")
def test_the_examples(command, capsys):
    assert sum(run_page(page, command, capsys) for page in PAGES) > 25


def test_the_reference_is_up_to_date():
    for path, text in runpy.run_path(str(DOCS / "make_reference.py"))["pages"]().items():
        assert text == path.read_text(), "run scripts/docs"


@pytest.mark.parametrize("module", [zz, wz, ttbar], ids=lambda module: module.__name__)
def test_each_column_and_feature_has_its_meaning(module, request):
    name = module.__name__.rpartition(".")[2]
    analysis = registry.process_named(name).analysis_type()
    plain = nanoevents(request.getfixturevalue(f"{name}_file"))
    events = module.attach(plain)
    made = {key: set(events[key].fields) for key in set(events.fields) - set(plain.fields)}
    assert made == {key: names_in(v) - OPTIONAL for key, v in analysis.column_meanings.items()}
    features = {*analysis.observable_names, *analysis.generator_observable_names}
    assert features == names_in(analysis.feature_meanings)


def test_the_common_errors_quote_real_messages():
    trees = (ast.parse(path.read_text()) for path in (ROOT / "src").rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    texts = " ".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quoted = re.findall(r"^### (.*)", (DOCS / "how_to/errors.md").read_text(), re.MULTILINE)
    assert quoted
    assert [phrase for phrase in quoted if phrase not in texts] == []


def test_the_readmes_links_lead_to_files():
    links = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text())
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_the_manual_builds(tmp_path):
    build = sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", DOCS, tmp_path
    done = subprocess.run(build, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "skip-bad-files" in (tmp_path / "reference/commands.html").read_text()
    assert "coffea_pol.zz.predict" in (tmp_path / "reference/api.html").read_text()
