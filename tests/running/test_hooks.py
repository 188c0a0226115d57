"""Several hooks in one process, as in a notebook that runs two analyses."""

import sys

import pytest

from coffea_pol.running.hooks import NamedHook


@pytest.mark.parametrize("name", ["analysis_hook.py:objects", "analysis_hook:objects"])
@pytest.mark.parametrize("helper", ["scale_factors", "own_tools.scale_factors"])
def test_each_folders_hook_gets_its_own_modules(name, helper, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    hooks = {}
    for year in (2017, 2018):
        folder = tmp_path / str(year)
        table = folder / f"{helper.replace('.', '/')}.py"
        table.parent.mkdir(parents=True)
        table.write_text(f"YEAR = {year}")
        code = f"from {helper} import YEAR\ndef objects(events): return {{'year': YEAR}}"
        (folder / "analysis_hook.py").write_text(code)
        monkeypatch.chdir(folder)
        hooks[year] = NamedHook(name)
    assert {year: hook(None)["year"] for year, hook in hooks.items()} == {2017: 2017, 2018: 2018}
