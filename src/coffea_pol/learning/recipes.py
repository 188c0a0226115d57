"""Finding and reading a recipe. Imports no torch, so that mistakes are reported at once."""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coffea_pol.core.config import merged, read_toml
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.process import Process
from coffea_pol.learning.recipe_parts import Recipe, Size

# A recipe class for each value of `architecture`. None stands for a recipe without that key.
Architectures = Mapping[str | None, type[Recipe]]
_SHAPE_TABLES = {"network", "forest", "trees"}


def built_in_recipes() -> dict[str, Path]:
    """Return the package's recipes by name. A wheel carries a copy of the folder `training`."""
    package = Path(__file__).parents[1]
    folder = package / "recipes"
    if not folder.is_dir():
        folder = package.parents[1] / "training"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _find(recipe: str | Path) -> Path:
    """Return the file of a built-in recipe or of the user's own."""
    built_in = built_in_recipes()
    path = built_in.get(str(recipe), Path(recipe))
    if not path.exists():
        known = ", ".join(sorted(built_in))
        raise ConfigError(f"{recipe}: no such file, and not a built-in recipe ({known})")
    return path


def with_changes(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Change a recipe's values. A model of another shape must not pass for the paper's size."""
    changed = merged(values, changes)
    if values.get("size") and _SHAPE_TABLES & set(changes):
        changed["size"] = "custom"
    return changed


def recipe_values(recipe: str | Path, size: Size | None = None) -> dict[str, Any]:
    """Read a recipe's file. The size `small` applies its `[small]` table, if it has one."""
    values = read_toml(_find(recipe))
    if isinstance(values.get("small"), dict):
        small = values.pop("small")
        if size == "small":
            values = merged(values, small)
        values["size"] = size or "paper"
    return values


def architectures_of(process: Process) -> Architectures:
    """Import and merge all the recipe classes that a process lists."""
    architectures: dict[str | None, type[Recipe]] = {}
    for import_path in process.recipes:
        architectures.update(pkgutil.resolve_name(import_path))
    return architectures


def parse_recipe(
    values: Mapping[str, Any], architectures: Architectures, origin: str | Path
) -> Recipe:
    """Check a recipe's values with the class that its `architecture` names."""
    architecture = values.get("architecture")
    if not isinstance(architecture, str | None) or architecture not in architectures:
        known = ", ".join(name for name in architectures if name)
        raise ConfigError(f"{origin}: architecture must be one of {known}")
    return architectures[architecture].parse(values, origin)


def recipe_for_task(
    recipe: str | Path, task: str, architectures: Architectures, size: Size | None = None
) -> Recipe | None:
    """Read a recipe of one process, or return None if it names another."""
    values = recipe_values(recipe, size)
    if values.get("task", task) != task:
        return None
    return parse_recipe(values, architectures, recipe)
