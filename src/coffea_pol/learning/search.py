"""An Optuna search over a recipe's rate, batch size and shape, judged on the validation split."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from coffea_pol.core.errors import ConfigError, ModelError
from coffea_pol.core.progress import say
from coffea_pol.learning.checkpoints import Checkpoints
from coffea_pol.learning.recipes import changed
from coffea_pol.zz.training.recipes import NetworkRecipe

_TABLES = {"learning_rate": "training", "batch_size": "training"}


def _with(recipe: NetworkRecipe, chosen: Mapping[str, Any]) -> NetworkRecipe:
    values = recipe.model_dump()
    for name, value in chosen.items():
        values = changed(values, {_TABLES.get(name, "network"): {name: value}})
    return type(recipe).parse(values)


def search(
    recipe: NetworkRecipe,
    loss_of: Callable[[NetworkRecipe], float],
    trials: int,
    checkpoints: Checkpoints,
) -> NetworkRecipe:
    """The best recipe once there are `trials` in all, those of earlier calls included."""
    ranges = {name: limits for name, limits in recipe.search if limits}
    if not ranges:
        raise ConfigError(f"{recipe.name}: the recipe has no [search] ranges")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    checkpoints.folder.mkdir(parents=True, exist_ok=True)
    storage = JournalStorage(JournalFileBackend(str(checkpoints.path("trials.log"))))
    study = optuna.create_study(storage=storage, study_name=recipe.name, load_if_exists=True)
    for killed in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(killed.number, state=TrialState.FAIL)
    while (done := len(study.get_trials(states=[TrialState.COMPLETE]))) < trials:
        # Seeded by the count, so that a killed trial is drawn again and finds its checkpoint.
        study.sampler = optuna.samplers.TPESampler(seed=recipe.seed + done)
        trial = study.ask()
        for name, (low, high) in ranges.items():
            suggest: Any = trial.suggest_float if name == "learning_rate" else trial.suggest_int
            suggest(name, low, high, log=True)
        try:
            loss = loss_of(_with(recipe, trial.params))
        except ModelError:  # it diverged
            loss = math.inf
        study.tell(trial, loss)
        report = f"Trial {done + 1} of {trials}: validation loss {loss:.5g} with {trial.params}"
        say(report)
    return _with(recipe, study.best_params)
