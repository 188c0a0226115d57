"""The commands that are the same for every process: from `merge` to `compile`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from coffea_pol.cli.options import (
    Output,
    OutputOrAddress,
    Overwrite,
    options_of,
    refuse_arguments,
    with_settings,
)
from coffea_pol.running.options import FilesetOptions, FriendOptions

_OF_MERGE = ("is_skim", "shared_sums", "allow_copies", "report", "overwrite")
# A configuration gives these to each sample.
_OF_ONE_SAMPLE = ("cross_section", "sum_of_weights", "generated_events")


@with_settings(options_of(FriendOptions, only=_OF_MERGE), from_file=False)
def merge(
    folders: Annotated[list[str], typer.Argument(help="The output folders of the jobs.")],
    output: OutputOrAddress,
    *,
    settings: dict[str, Any],
) -> None:
    """Add up batch jobs, and normalise their sum. Overlapping or mismatched jobs are refused."""
    from coffea_pol.cli.printing import print_run
    from coffea_pol.workflows import merge as workflow

    print_run(workflow.merge(folders, output, **settings), output, settings.get("report", True))


def report(
    folder: Annotated[str, typer.Argument(help="The output of a run, or of `merge`.")],
    each_dataset: Annotated[
        bool,
        typer.Option("--each-dataset", help="Give each dataset its own figures, however many."),
    ] = False,
) -> None:
    """Draw the report of a finished run, such as one with --no-report."""
    from coffea_pol.cli.printing import print_report
    from coffea_pol.workflows import report as workflow

    workflow.report(folder, each_dataset=each_dataset)
    print_report(folder)


@with_settings(options_of(FilesetOptions, only=FilesetOptions.model_fields.keys() - _OF_ONE_SAMPLE))
def templates(
    configuration: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A TOML file that names the samples.")
    ],
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", help="A folder or an address. Default: named as CONFIG."),
    ] = None,
    unblind: Annotated[
        bool, typer.Option("--unblind", help="Put the data in the workspace and the datacard.")
    ] = False,
    *,
    settings: dict[str, Any],
) -> None:
    """Templates of a signal's states from one sample, as a pyhf workspace and a datacard."""
    from coffea_pol.cli.printing import print_templates
    from coffea_pol.workflows import templates as workflow

    refuse_arguments(settings, workflow.templates)
    if unblind:
        settings["unblind"] = True
    folder = output or configuration.stem
    print_templates(workflow.templates(configuration, folder, **settings), folder)


def fit(
    folder: Annotated[str, typer.Argument(help="The output of `templates`, or a pyhf workspace.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="Default: FOLDER/fit.")
    ] = None,
    unblind: Annotated[bool, typer.Option("--unblind", help="Fit the data too.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Fractions and cross sections, with their errors and the significance. Blind by default."""
    from coffea_pol.cli.printing import print_fit
    from coffea_pol.workflows import fit as workflow

    summary = workflow.fit(folder, output, unblind=unblind, overwrite=overwrite)
    print_fit(summary, str(workflow.output_of(folder, output)))


def demo(output: Output = "demo", overwrite: Overwrite = False) -> None:
    """Simulate small samples, run each analysis on them and fit the polarisation, offline."""
    from coffea_pol.cli.printing import print_demo
    from coffea_pol.workflows import demo as workflow

    summaries = workflow.demo(output, overwrite=overwrite)
    print_demo(summaries, workflow.PAPER_CROSS_SECTIONS, output)


def compile_kernels() -> None:
    """Compile now what a first run would, as when building a container."""
    from coffea_pol.workflows import compiling

    compiling.compile_kernels()
    print("Compiled.")
