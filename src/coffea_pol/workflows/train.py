"""`coffea-pol train`: from a recipe to an ONNX model."""

from pathlib import Path

from coffea_pol.core.errors import ConfigError
from coffea_pol.inference.card import Card
from coffea_pol.learning.recipes import ZZRecipe, read_recipe
from coffea_pol.running.staging import new_file


def train(
    recipe: str | Path,
    output: str | Path | None = None,
    *,
    data: str | Path | None = None,
    overwrite: bool = False,
) -> tuple[Path, Card]:
    """Write the model to `output`, by default `<name>.onnx`. `data` replaces the recipe's file."""
    plan = read_recipe(Path(recipe))
    if isinstance(plan, ZZRecipe) and data is not None:
        raise ConfigError(f"{recipe}: a zz recipe makes its own points, so it cannot use {data}")
    try:
        from coffea_pol.learning import export, trainer, ttbar_training, zz_training
    except ImportError as error:
        raise ConfigError(
            f"training needs {error.name}: install coffea-pol with its `train` extra"
        ) from error

    path = Path(output or f"{plan.name}.onnx")
    with new_file(path, overwrite=overwrite) as temporary:
        trainer.make_repeatable(plan.seed)
        if isinstance(plan, ZZRecipe):
            network, card = zz_training.train(plan)
        else:
            network, card = ttbar_training.train(plan, Path(data or plan.data))
        temporary.write_bytes(export.to_onnx(network, card))
    return path, card
