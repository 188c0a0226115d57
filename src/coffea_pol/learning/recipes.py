"""Reading a training recipe. Imports no torch, so that mistakes are reported at once."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.config import merged, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.learning.recipe_parts import Recipe, Size
from coffea_pol.ttbar.training import recipes as ttbar_recipes
from coffea_pol.zz.training import recipes as zz_recipes

_TASKS = {"zz": zz_recipes.ARCHITECTURES, "ttbar": ttbar_recipes.ARCHITECTURES}


def built_in_recipes() -> dict[str, Path]:
    """A wheel carries a copy of the checkout's `training` folder."""
    package = Path(__file__).parents[1]
    folder = next(f for f in (package / "recipes", package.parents[1] / "training") if f.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _find(recipe: str | Path) -> Path:
    built_in = built_in_recipes()
    path = built_in.get(str(recipe), Path(recipe))
    if not path.exists():
        known = ", ".join(sorted(built_in))
        raise ConfigError(f"{recipe}: no such file, and not a built-in recipe ({known})")
    return path


def changed(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A model of another shape must not pass for one of the paper's size."""
    reshaped = values.get("size") and {"network", "forest", "trees"} & set(changes)
    return merged(values, changes) | ({"size": "custom"} if reshaped else {})


def read_recipe(
    recipe: str | Path, size: Size | None = None, changes: Mapping[str, Any] | None = None
) -> Recipe:
    """`size` chooses between the recipe as written and its `[small]` table, if it has one."""
    values = read_toml(_find(recipe))
    if isinstance(values.get("small"), dict):
        small = values.pop("small")
        values = merged(values, small if size == "small" else {}) | {"size": size or "paper"}
    values = changed(values, changes or {})
    task, architecture = values.get("task"), values.get("architecture")
    if task not in list(_TASKS):
        raise ConfigError(f'{recipe}: a recipe needs task = "zz" or task = "ttbar"')
    kinds = _TASKS[str(task)]
    if architecture not in list(kinds):
        raise ConfigError(f"{recipe}: architecture must be one of {', '.join(filter(None, kinds))}")
    return kinds[architecture].parse(values, recipe)
