"""Command-line options, made from the fields of the settings classes."""

import contextlib
import copy
import functools
import gc
import inspect
import tomllib
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from coffea_pol.core.config import Config, Option, read_toml
from coffea_pol.core.errors import ConfigError, SettingsError

Command = Callable[..., None]

Output = Annotated[
    str, typer.Option("--output", "-o", metavar="FOLDER", help="The folder for the results.")
]
OutputOrAddress = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="FOLDER",
        help="The folder for the results, or a root://, s3:// or file:// address.",
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
Size = Annotated[
    typing.Literal["paper", "small"] | None,
    typer.Option(help="The paper's models as published, or at a size that two cores can finish."),
]
_CONFIG_FILE = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
_ASSIGNMENTS = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="One key of that file. A table's key is TABLE.KEY."
    ),
]


def options_of(*kinds: type[Config], only: Collection[str] = ()) -> dict[str, FieldInfo]:
    """Collect the fields that have an option of their own, or `only` some of those."""
    fields: dict[str, FieldInfo] = {}
    for kind in kinds:
        for name, field in kind.model_fields.items():
            if _option(field) and (not only or name in only):
                fields[name] = _with_both_choices(fields[name], field) if name in fields else field
    return fields


def _with_both_choices(first: FieldInfo, second: FieldInfo) -> FieldInfo:
    """Let an option that two settings classes share take the choices of both."""
    kinds = [_plain_type(field.annotation) for field in (first, second) if not _is_typed(field)]
    if len(set(kinds)) < 2 or any(typing.get_origin(kind) is not typing.Literal for kind in kinds):
        return first
    choices = (*typing.get_args(kinds[0]), *typing.get_args(kinds[1]))
    both = copy.copy(first)
    both.annotation = typing.Literal[choices]  # type: ignore[assignment]
    both.description = f"{first.description} {second.description}"
    return both


def _is_typed(field: FieldInfo) -> bool:
    """Tell whether an option is typed in another form than its setting has."""
    option = _option(field)
    return bool(option and option.typed_as)


def _option(field: FieldInfo) -> Option | None:
    return next((entry for entry in field.metadata if isinstance(entry, Option)), None)


def _plain_type(annotation: Any) -> Any:
    """Strip a field's type of None and of its constraints, which the settings check later."""
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        (annotation,) = set(typing.get_args(annotation)) - {types.NoneType}
    if typing.get_origin(annotation) is Annotated:
        return typing.get_args(annotation)[0]
    return annotation


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    """Make a field's option. It is None unless it is typed, so that a file's setting stays."""
    option = _option(field)
    assert option is not None
    kind = option.typed_as or _plain_type(field.annotation)
    flags = (option.flag or "--" + name.replace("_", "-")).split()
    text = (field.description or "").replace("`", "")
    if field.default is not None and kind is not bool:
        shown = f"{field.default:g}" if isinstance(field.default, float) else field.default
        text += f" Default: {shown}."
    declared = typer.Option(*flags, help=text, metavar=option.metavar, show_default=False)
    return _keyword(name, Annotated[kind | None, declared])


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def with_settings(
    fields: Mapping[str, FieldInfo], *, from_file: bool = True
) -> Callable[[Command], Command]:
    """Give a command an option for each field, and hand it their values as its `settings`.

    With `from_file` it also gets `--config` and `--set`. An option overrides `--set`, which
    overrides `--config`.
    """

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters
        parameters = [each for name, each in declared.items() if name != "settings"]
        parameters += [_parameter(name, field) for name, field in fields.items()]
        if from_file:
            parameters += [_keyword("config", _CONFIG_FILE), _keyword("assignments", _ASSIGNMENTS)]

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            config = arguments.pop("config", None)
            settings = read_toml(config) if config else {}
            assign(settings, arguments.pop("assignments", None))
            for name, field in fields.items():
                if (value := arguments.pop(name)) is not None:
                    option = _option(field)
                    settings[name] = option.convert(value) if option and option.convert else value
            with _naming(config):
                command(**arguments, settings=settings)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


@contextlib.contextmanager
def _naming(config: Path | None) -> Iterator[None]:
    """Name the `--config` file in an error of the settings, which are checked once merged."""
    try:
        yield
    except SettingsError as error:
        if config is None:
            raise
        raise ConfigError(f"{config}, or an option: {error.problem}") from None


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off the libraries' objects, which live as long as the command.

    Going through them again and again would take a fifth of a short run.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def refuse_arguments(settings: Mapping[str, Any], function: Callable[..., Any]) -> None:
    """Refuse a setting that has the name of one of a workflow's own arguments."""
    parameters = inspect.signature(function).parameters.values()
    arguments = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    if taken := (arguments - {"overwrite"}) & set(settings):
        raise ConfigError(f"{min(taken)} is not a setting. See --help for the command's arguments.")


def assign(settings: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """Apply texts such as `cuts.pt_min=20` to a table of settings, and return it."""
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not equals:
            raise ConfigError(f"--set {assignment}: write it as KEY=VALUE")
        value: Any = text.strip()
        with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):  # a bare word is text
            value = tomllib.loads(f"value = {text}")["value"]
        *table_names, last = key.strip().split(".")
        table = settings
        for name in table_names:
            table = table.setdefault(name, {})
            if not isinstance(table, dict):
                raise ConfigError(f"--set {assignment}: {name} is not a table of settings")
        table[last] = value
    return settings
