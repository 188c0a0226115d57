"""Where a task's models come from, when the task is defined outside the package."""

import dataclasses
import shutil
import sys
from importlib import resources

import onnx
import pytest

from coffea_pol.core.errors import ModelError
from coffea_pol.inference.card import CARD_KEY
from coffea_pol.inference.model import load_model
from coffea_pol.zz.observables import TASK

TOY = dataclasses.replace(TASK, name="toy")
TOY_WITH_PACKAGE = dataclasses.replace(TOY, models_package="toy_models")


@pytest.fixture
def toy_model(tmp_path):
    """A copy of a shipped model, whose card names the task `toy`."""
    graph = onnx.load_from_string(
        (resources.files("coffea_pol.zz") / "models/lo.onnx").read_bytes()
    )
    card = load_model("lo", TASK).card.model_copy(update={"task": "toy", "name": "first"})
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json()})
    path = tmp_path / "first.onnx"
    onnx.save(graph, path)
    return path


@pytest.fixture
def toy_package(tmp_path, monkeypatch):
    """The folder of the package `toy_models`, which has no models yet."""
    folder = tmp_path / "site/toy_models"
    folder.mkdir(parents=True)
    (folder / "__init__.py").touch()
    monkeypatch.syspath_prepend(folder.parent)
    yield folder
    sys.modules.pop("toy_models", None)


def test_a_task_names_the_package_of_its_models(toy_package, toy_model):
    (toy_package / "models").mkdir()
    (toy_package / "models/README.md").touch()
    shutil.copy(toy_model, toy_package / "models")
    assert load_model("first", TOY_WITH_PACKAGE).content == toy_model.read_bytes()
    with pytest.raises(ModelError, match=r"second: not a shipped toy model \(first\)"):
        load_model("second", TOY_WITH_PACKAGE)


@pytest.mark.usefixtures("toy_package")
@pytest.mark.parametrize("task", [TOY, TOY_WITH_PACKAGE], ids=["no package", "no folder"])
def test_a_task_without_shipped_models_loads_one_by_path(task, toy_model):
    task = dataclasses.replace(task)  # a task's shipped models are listed only once
    assert load_model(toy_model, task).card.name == "first"
    with pytest.raises(ModelError, match=r"default: not a shipped toy model \(there are none\)"):
        load_model("default", task)


def test_a_misspelt_package_is_named():
    task = dataclasses.replace(TOY, models_package="toy_model")
    with pytest.raises(ModelError, match="toy_model: cannot be opened as the package"):
        load_model("first", task)
