"""`coffea-pol train`: from a recipe to an ONNX model."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea_pol import registry
from coffea_pol.core.errors import ConfigError
from coffea_pol.inference.card import Card
from coffea_pol.learning.model_files import write_model
from coffea_pol.learning.recipe_parts import Recipe, Size
from coffea_pol.learning.recipes import architectures_of, parse_recipe, recipe_values, with_changes


def read_recipe(
    recipe: str | Path, size: Size | None = None, changes: Mapping[str, Any] | None = None
) -> Recipe:
    """Read and check a recipe of any process in the registry. The arguments are `train`'s."""
    values = with_changes(recipe_values(recipe, size), changes or {})
    trainable = {name: process for name, process in registry.processes().items() if process.recipes}
    task = values.get("task")
    if not isinstance(task, str) or task not in trainable:
        choices = " or ".join(f'task = "{name}"' for name in trainable)
        raise ConfigError(f"{recipe}: a recipe needs {choices}")
    return parse_recipe(values, architectures_of(trainable[task]), recipe)


def train(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    data: str | Path | Sequence[str | Path] = (),
    size: Size | None = None,
    changes: Mapping[str, Any] | None = None,
    search: int | None = None,
    overwrite: bool = False,
    **options: Any,
) -> tuple[Path, Card]:
    """Train a model and write it as ONNX. Repeat the call to resume. Needs the `train` extra.

    Args:
        recipe: A TOML recipe, or the name of a built-in one.
        output: The file to write. By default it is `<the recipe's name>.onnx`.
        data: The files to learn from.
        size: "small" applies the recipe's `[small]` table, if it has one.
        changes: Values that replace the recipe's, such as `{"training": {"epochs": 5}}`.
        search: The number of trials, within the recipe's `[search]` ranges, of which the best
            is kept.
        overwrite: Whether to replace an existing file.
        **options: How to read and label `data`, as for a run.

    Returns:
        The model's path and its card.

    Example:
        >>> from coffea_pol.workflows.simulate import simulate_zz
        >>> from coffea_pol.workflows.train import train
        >>> _ = simulate_zz("zz.root", 1000)
        >>> path, card = train("zz_rfr_ct", data="zz.root", changes={"forest": {"trees": 3}})
        >>> path.name, card.outputs
        ('rfr_ct.onnx', ('LL', 'LL_error'))
    """
    parsed = read_recipe(recipe, size, changes)
    files = [Path(data)] if isinstance(data, str | Path) else [Path(file) for file in data]
    if search is not None and (search < 1 or parsed.search_ranges() is None):
        raise ConfigError(
            f"{recipe}: a search needs a trial or more, and a recipe with a [search] table"
        )
    parsed.check_inputs(str(recipe), files, options)
    path = Path(output or f"{parsed.name}.onnx")
    load_data = functools.partial(parsed.load_data, files, options)
    card = write_model(parsed, path, load_data, trials=search, overwrite=overwrite)
    return path, card
