"""Several hooks in one process, as in a measurement whose samples each have their own."""

import pickle
import subprocess
import sys

import pytest

from coffea_pol.core.errors import ConfigError
from coffea_pol.running.hooks import NamedHook

IMPORTS = {
    "scale_factors.py": "import scale_factors",
    "own_tools/scale_factors.py": "from own_tools import scale_factors",
}
HOOKS = {
    "at the top": "{}\ndef objects(events):\n    return scale_factors.TABLE",
    "in the function": "def objects(events):\n    {}\n    return scale_factors.TABLE",
}


@pytest.mark.parametrize("name", ["analysis_hook.py:objects", "analysis_hook:objects"])
@pytest.mark.parametrize("helper", IMPORTS)
@pytest.mark.parametrize("place", HOOKS)
def test_each_folders_hook_gets_its_own_modules(name, helper, place, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    hooks = {}
    for year in (2017, 2018):
        folder = tmp_path / str(year)
        (folder / helper).parent.mkdir(parents=True)
        (folder / helper).write_text(f"TABLE = dict(year={year})")
        (folder / "analysis_hook.py").write_text(HOOKS[place].format(IMPORTS[helper]))
        monkeypatch.chdir(folder)
        hooks[year] = NamedHook(name)
    tables = {year: hook(None) for year, hook in hooks.items()}
    assert tables == {2017: {"year": 2017}, 2018: {"year": 2018}}
    # A module is imported once, and not again for each chunk.
    assert all(hook(None) is tables[year] for year, hook in hooks.items())

    # A new worker has met neither hook, and has the first one's folder on its path.
    worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(None)['year'])"
    printed = subprocess.check_output(
        [sys.executable, "-c", worker], input=pickle.dumps(hooks[2018]), cwd=tmp_path / "2017"
    )
    assert int(printed) == 2018


@pytest.mark.parametrize("library", ["json", "hist"])
def test_a_hook_does_not_replace_a_library(library, tmp_path):
    (tmp_path / f"{library}.py").write_text("def objects(events): return {}")
    with pytest.raises(ConfigError, match="has no attribute"):
        NamedHook(f"{tmp_path / library}.py:objects")
