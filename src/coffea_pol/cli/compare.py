"""`coffea-pol compare`: the commands of the papers' studies."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from coffea_pol.cli.options import (
    Output,
    Overwrite,
    Size,
    assign,
    options_of,
    refuse_arguments,
    with_settings,
)
from coffea_pol.core.errors import ConfigError
from coffea_pol.core.settings import Settings
from coffea_pol.running.options import RunOptions
from coffea_pol.ttbar.settings import TTbarSettings
from coffea_pol.zz.settings import ZZSettings

app = typer.Typer(no_args_is_help=True, help="Compare methods on the same events.")

# These say how the work is done, and so are no part of a study.
_OF_THE_WORK = ("executor", "workers", "chunk_size")


def _options(settings_type: type[Settings]) -> dict[str, FieldInfo]:
    """Collect the options of a study's sample. The models are the study's own business."""
    fields = options_of(settings_type)
    del fields["model"]
    return fields | options_of(RunOptions, only=("tree", "hook", *_OF_THE_WORK))


def _take_running(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: settings.pop(key) for key in _OF_THE_WORK if key in settings}


def _typed(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the values of the options that were typed."""
    return {key: value for key, value in values.items() if value is not None}


def _reference(texts: list[str]) -> str | dict[str, str] | None:
    """Read `--reference`: one JSON file, or a file for each state."""
    if len(texts) == 1 and texts[0].lower().endswith(".json"):
        return texts[0]
    by_state = dict(text.split("=", 1) for text in texts if "=" in text)
    if len(by_state) < len(texts):
        raise ConfigError("--reference takes one JSON file, or STATE=FILE once for each state")
    return by_state or None


def _is_study(files: list[Path], options: Mapping[str, Any]) -> bool:
    """Tell a TOML study, which must come alone, from the files of a sample."""
    if files[0].suffix.lower() != ".toml":
        return False
    if len(files) > 1 or options:
        raise ConfigError(f"{files[0]}: a study names its own files and settings. Put them there.")
    return True


@app.command("zz")
@with_settings(_options(ZZSettings))
def compare_zz(
    files: Annotated[list[Path], typer.Argument(help="A TOML study, or the files of one sample.")],
    output: Output,
    data: Annotated[Path, typer.Option(help="The folder of the files and references.")] = Path(),
    size: Size = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model to compare besides default and lo. Repeat it for more."),
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="A recipe to train on the sample. Repeat it for more.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(help="The direct simulation: a JSON file, or STATE=FILE for .top and .dat."),
    ] = None,
    order: Annotated[
        str | None, typer.Option(help="Which in a JSON reference: LO, NLO+PS.")
    ] = None,
    match: Annotated[
        str | None, typer.Option(help="A weight branch. The closure is made with it and without.")
    ] = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """The ZZ paper's tables and figures: labels, models and direct simulations, side by side."""
    from coffea_pol.cli.printing import print_study
    from coffea_pol.studies.folder import read_study
    from coffea_pol.studies.zz_paper.study import ZZStudy
    from coffea_pol.workflows import compare as workflow

    refuse_arguments(settings, workflow.compare_zz)
    running = _take_running(settings)
    sample = _typed(
        {
            "recipes": recipe,
            "reference": _reference(reference or []),
            "order": order,
            "match": match,
        }
    )
    if _is_study(files, sample | settings):
        study = read_study(ZZStudy, files[0]).model_dump()
    else:
        study = {"samples": {order or "sample": {**sample, "files": files, "settings": settings}}}
    usual_models = study.get("models", ZZStudy.model_fields["models"].default)
    study |= _typed({"models": [*usual_models, *(model or ())], "size": size})
    summary = workflow.compare_zz(study, output, data=data, overwrite=overwrite, **running)
    print_study(summary, output)


@app.command("ttbar")
@with_settings(_options(TTbarSettings))
def compare_ttbar(
    files: Annotated[
        list[Path], typer.Argument(help="A TOML study, a parton table, or simulated event files.")
    ],
    output: Output,
    data: Annotated[Path, typer.Option(help="The folder of the files.")] = Path(),
    model: Annotated[
        list[str] | None, typer.Option(help="A model to compare besides ours. Repeat it for more.")
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A classical method. Repeat it for more. Default: all.")
    ] = None,
    assume: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For the classical methods, as in m_top=172.5."),
    ] = None,
    train: Annotated[
        Path | None, typer.Option(help="A parton table on which to train the paper's methods.")
    ] = None,
    recipe: Annotated[
        list[str] | None, typer.Option(help="Train only this one. Repeat it for more.")
    ] = None,
    size: Size = None,
    events: Annotated[int | None, typer.Option(help="Compare on at most this many.")] = None,
    overwrite: Overwrite = False,
    *,
    settings: dict[str, Any],
) -> None:
    """The ttbar paper's table and figures: every pairing method on the same events."""
    from coffea_pol.cli.printing import print_pairing
    from coffea_pol.studies.folder import read_study
    from coffea_pol.studies.ttbar_paper.study import TTbarStudy, study_of
    from coffea_pol.workflows import compare_ttbar as workflow

    refuse_arguments(settings, workflow.compare_ttbar)
    running = _take_running(settings)
    sample = _typed(
        {
            "models": model,
            "methods": method,
            "recipes": recipe,
            "train": train,
            "events": events,
            "assume": assign({}, assume) or None,
        }
    )
    if _is_study(files, sample | settings):
        study = read_study(TTbarStudy, files[0]).model_dump()
    else:
        study = study_of(files, data, sample, settings)
    study |= _typed({"size": size})
    summary = workflow.compare_ttbar(study, output, data=data, overwrite=overwrite, **running)
    print_pairing(summary, output)
