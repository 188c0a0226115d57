"""The manual builds without warnings, and its examples work."""

import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import typer

from coffea_pol import registry
from coffea_pol.cli.app import build_app
from coffea_pol.core.config import merged
from coffea_pol.inputs.column_map import ColumnMap
from coffea_pol.templates.config import config_type
from coffea_pol.templates.consistency import check_config
from coffea_pol.zz.settings import ZZSettings

ROOT = Path(__file__).parents[1]
# The others use the files and the variables of these.
FIRST = [ROOT / "docs/quickstart.md", ROOT / "docs/python.md"]
PAGES = list(dict.fromkeys([*FIRST, *sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md"]))
BLOCK = re.compile(r"^(?:<!-- (.*?) -->\n)?```(sh|python|toml|yaml)\n((?s:.*?))^```", re.MULTILINE)
CHECKED_AS = {"settings of zz": ZZSettings, "column map": ColumnMap}


def parse_templates(fragment):
    """Check a part of a configuration, beside the least that any needs."""
    eras = {era: {"luminosity": 50, "sqrt_s": 13000} for era in ("2018", "2022")}
    whole = merged({"eras": eras, "signal": {"files": "zz.root"}}, fragment)
    analysis = registry.process_named(whole.pop("analysis", "zz")).analysis_type()
    check_config(config_type(analysis).parse(whole, "the manual"))


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["coffea-pol"]]


def parse_only(words):
    command = typer.main.get_command(build_app())
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("example", words)


@pytest.mark.usefixtures("quick")
def test_the_examples(command):
    variables, ran = {}, 0
    for page in PAGES:
        for mark, language, code in BLOCK.findall(page.read_text()):
            if mark.startswith("file: "):
                Path(mark.removeprefix("file: ")).write_text(code)
            elif language == "python":
                exec(compile(code, page.name, "exec"), variables)
            elif mark == "templates":
                parse_templates(tomllib.loads(code))
            elif language != "sh":
                CHECKED_AS[mark].parse(tomllib.loads(code))
            for words in commands(code) if language == "sh" else ():
                if mark == "not run":
                    parse_only(words)
                else:
                    assert command(*words) == 0, (page.name, words)
                    ran += 1
    assert ran > 12


def test_the_tables_of_settings_are_up_to_date():
    tables = runpy.run_path(str(ROOT / "docs/settings_tables.py"))
    assert tables["updated_page"]() == tables["PAGE"].read_text(), "run scripts/docs"


def test_the_manual_builds(tmp_path):
    build = sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", ROOT / "docs", tmp_path
    done = subprocess.run(build, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "skip-bad-files" in (tmp_path / "commands.html").read_text()
    assert "coffea_pol.zz.predict" in (tmp_path / "api.html").read_text()
