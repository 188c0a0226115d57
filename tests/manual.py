"""Running the examples of a page of the manual.

A comment above a block of code says what to do with it.

- With none, commands and Python are run.
- `file: NAME` saves it, and `needs torch` runs it only where torch is installed.
- `not run` only checks the options of its commands.
- `templates: PROCESS` and `column map` check it as such a file.

A block of `text` has lines that the block before it prints.
"""

import importlib.util
import re
import shlex
import tomllib
from pathlib import Path

import typer

from coffea_pol import registry
from coffea_pol.cli.app import build_app
from coffea_pol.core.config import merged
from coffea_pol.inputs.column_map import ColumnMap
from coffea_pol.templates.config import config_type
from coffea_pol.templates.consistency import check_config

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
_BLOCK = re.compile(r"^(?:<!-- (.*?) -->\n)?```(\w+)\n((?s:.*?))^```", re.MULTILINE)


def parse_templates(fragment, analysis):
    """Check a part of a configuration, beside the least that any needs."""
    eras = {era: {"luminosity": 50, "sqrt_s": 13000} for era in ("2018", "2022")}
    whole = merged({"eras": eras, "signal": {"files": "signal.root"}}, fragment)
    kind = config_type(registry.process_named(analysis).analysis_type())
    check_config(kind.parse(whole, "the manual"))


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["coffea-pol"]]


def parse_only(words):
    command = typer.main.get_command(build_app())
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("example", words)


def without_numbers(text):
    """Keep each line's words. Another platform may draw other events from the same seed."""
    return [re.sub(r"[-+−]?\d[\d.,]*", "0", line).split() for line in text.splitlines()]


def run_page(page, command, capsys):
    """Run a page's examples in the working folder, and count those that ran."""
    variables, printed, ran = {}, "", 0
    has_torch = importlib.util.find_spec("torch") is not None
    for mark, language, code in _BLOCK.findall(page.read_text()):
        kind, _, argument = mark.partition(": ")
        if kind == "file":
            Path(argument).write_text(code)
        elif kind == "templates":
            parse_templates(tomllib.loads(code), argument)
        elif kind == "column map":
            ColumnMap.parse(tomllib.loads(code))
        elif kind == "not run" or (kind == "needs torch" and not has_torch):
            for words in commands(code):
                parse_only(words)
        elif language == "text":
            for line in without_numbers(code) if ran else ():
                assert line in without_numbers(printed), (page.name, printed)
        else:
            assert language in ("python", "sh"), (page.name, code)
            if language == "python":
                exec(compile(code, page.name, "exec"), variables)
            for words in commands(code) if language == "sh" else ():
                assert command(*words) == 0, (page.name, words)
            printed = capsys.readouterr().out
            ran += 1
    return ran
