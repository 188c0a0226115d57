"""coffea's filesets, plain or preprocessed, as JSON, YAML or a dict."""

import dataclasses
import fnmatch
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic
import yaml

from coffea_pol.core import limits
from coffea_pol.core.config import Config
from coffea_pol.core.errors import ConfigError, InputError
from coffea_pol.running.datasets import Dataset, InputFile
from coffea_pol.running.file_lists import IsOutput, expand, find
from coffea_pol.running.scaling import Scaling
from coffea_pol.storage.addresses import refuse_repeats
from coffea_pol.storage.text import read_text

Inputs = str | Path | Sequence[str | Path] | Mapping[str, Any]
_FILESET = re.compile(r"\.(json|yaml|yml)(\.gz)?$", re.IGNORECASE)
_WITH_TREE = re.compile(r"(.+\.root):([^:?]+)")
# Other spellings in use, in lower case and without underscores.
_SPELLINGS = {
    "crosssection": "cross_section",
    "xsec": "cross_section",
    "xs": "cross_section",
    "luminosity": "luminosity",
    "lumi": "luminosity",
    "isdata": "is_data",
    "ismc": "is_mc",
    "sumofweights": "sum_of_weights",
    **dict.fromkeys(
        ("sumgenweights", "sumgenweight", "sumofgenweights", "geneventsumw", "sumweights", "sumw"),
        "sum_genweights",
    ),
    "isskim": "is_skim",
    "sharedsums": "shared_sums",
    "generatedevents": "generated_events",
    "process": "process",
    "sqrts": "sqrt_s",
    "settings": "settings",
}
# Analyses keep `lumi` in pb⁻¹ as often as in fb⁻¹, and no experiment has more than this in fb⁻¹.
_LARGEST_PLAIN_LUMI = 600


class _FileSpec(Config):
    """What a preprocessed fileset says of one file."""

    object_path: str | None = None
    steps: list[tuple[int, int]] | None = None
    num_entries: int | None = None
    uuid: str | None = None

    def covers_the_file(self) -> bool:
        """Tell whether the steps run from the first entry to the last, with no gap."""
        if not self.steps:
            return True
        starts, stops = zip(*self.steps, strict=True)
        return starts == (0, *stops[:-1]) and self.num_entries in (None, stops[-1])


class _DatasetSpec(Config):
    """One dataset, as a fileset writes it."""

    files: Any
    treename: str | None = None
    metadata: dict[str, Any] | None = None
    # What coffea's own tools add, and a run has no use for.
    form: Any = None
    compressed_form: Any = None
    format: Any = None
    filetype: Any = None
    preload: Any = None
    did: Any = None


class _DatasetKind(Config):
    """The metadata that say how a dataset is to be analysed."""

    is_data: bool | None = None
    is_mc: bool | None = None
    settings: dict[str, Any] = pydantic.Field(default_factory=dict)


def _spelling(key: Any) -> str | None:
    """Return our name for a key of the metadata, if it is one that we know."""
    return _SPELLINGS.get(str(key).lower().replace("_", ""))


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Make a dict, and refuse equal keys. Both parsers would lose the files of the first."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if str(key) in table:
            raise ValueError(f"{key} is listed twice")
        table[str(key)] = value
    return table


class _Loader(yaml.SafeLoader):
    """Reads YAML, and refuses a key that is listed twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _unique((key.value, None) for key, _ in node.value if key.value != "<<")
        return super().construct_mapping(node, deep)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Keep merged keys once, or merges of merges would grow without bound."""
        super().flatten_mapping(node)
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


def _size(value: Any, known: dict[int, int]) -> int:
    """Count the values with aliases written out. A few lines of YAML can stand for billions."""
    if isinstance(value, dict | list) and id(value) not in known:
        within = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(item, known) for item in within)
    return known.get(id(value), 1)


def _load(path: Path) -> Any:
    """Read a fileset from JSON or YAML."""
    is_json = ".json" in path.name.lower()[-8:]
    text = read_text(path, limits.LIST_BYTES if is_json else limits.YAML_BYTES)
    try:
        if is_json:
            fileset = json.loads(text, object_pairs_hook=_unique)
        else:
            fileset = yaml.load(text, _Loader)
        if _size(fileset, {}) > limits.FILESET_VALUES:
            raise ValueError(f"it has more than {limits.FILESET_VALUES:,} values")
    except yaml.MarkedYAMLError as error:  # its own text quotes a piece of a line, token and all
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        cause = f"line {line}: {error.problem}"
        raise ConfigError(f"{path}: not a fileset that can be read ({cause})") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{path}: not a fileset that can be read ({error})") from None
    return fileset


def _files(
    entry: _DatasetSpec, where: str, is_output: IsOutput, named_in: Path | None
) -> Iterable[InputFile]:
    """Yield a dataset's files, with its patterns, folders and lists expanded."""
    files = [entry.files] if isinstance(entry.files, str | Path) else entry.files
    if not isinstance(files, Mapping | list | tuple) or not files:
        raise ConfigError(f"{where}: has no list of files")
    for name in files:
        if not isinstance(name, str | Path):
            raise ConfigError(f"{where}: {name!r:.80} is not a file's name")
        written = (files[name] if isinstance(files, Mapping) else None) or {}
        if isinstance(written, Mapping):  # coffea's models add fields that follow from these
            spec = _FileSpec.parse(
                {k: written.get(k) for k in _FileSpec.model_fields}, f"{where}: {name}"
            )
        else:
            spec = _FileSpec.parse({"object_path": written}, f"{where}: {name}")
        if not spec.covers_the_file():
            raise ConfigError(
                f"{where}: the steps of {name} cover only a part of it, and a friend file needs "
                "the whole. Use --limit-events for a trial, or --shard to share out the files."
            )
        tree = spec.object_path or entry.treename
        if (split := _WITH_TREE.fullmatch(str(name))) and not Path(name).exists():
            name, tree = split.groups()
        for address in expand(name, is_output, named_in):
            yield InputFile(address, tree=tree, entries=spec.num_entries, uuid=spec.uuid)


def _understood(metadata: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Return the metadata that we know, under our names."""
    understood: dict[str, Any] = {}
    for key, value in metadata.items():
        if (ours := _spelling(key)) is None or value is None:
            continue
        if ours in understood and understood[ours] != value:
            raise ConfigError(f"{where}: gives two values for {ours}")
        understood[ours] = value
        number = re.fullmatch(r"\d+\.?\d*([eE][+-]?\d+)?", str(value))
        if key.lower() == "lumi" and number and float(value) > _LARGEST_PLAIN_LUMI:
            raise ConfigError(f"{where}: is {key} in pb⁻¹? Write '{value}/pb' or '{value}/fb'.")
    return understood


def _dataset(name: str, written: Any, origin: Path | None, is_output: IsOutput) -> Dataset:
    """Make a dataset from its part of a fileset."""
    where = f"{origin or 'fileset'}: {name}" if name else str(origin or "files")
    values = dict(written) if isinstance(written, Mapping) else {"files": written}
    beside = {key: values.pop(key) for key in list(values) if _spelling(key)}
    entry = _DatasetSpec.parse(values, where)
    # Events carry it as JSON, and YAML also has dates.
    metadata = json.loads(json.dumps({**(entry.metadata or {}), **beside}, default=str))
    known = _understood(metadata, where)
    if "process" in known:  # in the one spelling under which an analysis looks for it
        metadata["process"] = known["process"]
    kind = _DatasetKind.parse(
        {k: known.pop(k) for k in _DatasetKind.model_fields if k in known}, where
    )
    if kind.is_data is not None and kind.is_data == kind.is_mc:
        raise ConfigError(f"{where}: says that it is data, and that it is not")
    is_data = kind.is_data if kind.is_mc is None else not kind.is_mc
    settings: dict[str, Any] = {
        key: known.pop(key) for key in ("process", "sqrt_s") if key in known
    }
    settings |= kind.settings
    if is_data is not None:
        settings["is_data"] = is_data
    if is_data:  # filesets give data a cross section of 1, 0 or −1
        known.pop("cross_section", None)
        known.pop("sum_genweights", None)
    files = tuple(_files(entry, where, is_output, origin))
    return Dataset(
        name=name,
        files=files,
        scaling=Scaling.parse(known, where),
        settings=settings,
        metadata=metadata,
    )


def _datasets(
    fileset: Any, origin: Path | None, is_output: IsOutput, only: Collection[str]
) -> list[Dataset]:
    """Make the datasets of a fileset, or `only` those with these names."""
    if not isinstance(fileset, Mapping | list) or not fileset:
        raise ConfigError(
            f"{origin or 'fileset'}: must give the files of each dataset, by its name"
        )
    if isinstance(fileset, list) or "files" in fileset:
        return [_dataset("", fileset, origin, is_output)]
    if "" in fileset:
        raise ConfigError(f"{origin or 'fileset'}: a dataset has no name")
    wanted = {
        str(name): written
        for name, written in fileset.items()
        if not only or matches(str(name), only)
    }
    return [_dataset(name, written, origin, is_output) for name, written in wanted.items()]


def is_fileset(inputs: Sequence[str] | Mapping[str, Any]) -> bool:
    """Tell whether inputs name datasets, and not just files."""
    return isinstance(inputs, Mapping) or any(_FILESET.search(str(name)) for name in inputs)


def matches(name: str, patterns: Collection[str]) -> bool:
    """Tell whether a name is one of these, in which `*` stands for any text."""
    return name in patterns or any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def read_inputs(
    inputs: Inputs,
    is_output: IsOutput = lambda path: False,
    named_in: Path | None = None,
    only: Collection[str] = (),
) -> list[Dataset]:
    """Read filesets, or `only` these of their datasets; or else the files of one sample."""
    if isinstance(inputs, Mapping):
        datasets = _datasets(inputs, None, is_output, only)
    else:
        named = [inputs] if isinstance(inputs, str | Path) else list(inputs)
        paths = [find(name, named_in) for name in named if _FILESET.search(str(name))]
        datasets = [d for path in paths for d in _datasets(_load(path), path, is_output, only)]
        if loose := [name for name in named if not _FILESET.search(str(name))]:
            datasets.append(_dataset("", loose, named_in, is_output))
    names = [dataset.name for dataset in datasets]
    for pattern in only:
        if not any(matches(name, [pattern]) for name in names):
            raise ConfigError(f"no fileset has the dataset {pattern}")
    if "" in names and len(names) > 1:
        raise ConfigError("files without a dataset's name cannot be given beside a fileset")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the dataset {twice[0]} is in two of the filesets")
    refuse_repeats([file.address for dataset in datasets for file in dataset.files])
    return datasets


def first_files(datasets: Sequence[Dataset], limit: int | None) -> list[Dataset]:
    """Cut each dataset down to its first files, for a trial."""
    return [
        dataclasses.replace(dataset, files=dataset.files[:limit], is_shortened=True)
        if limit and len(dataset.files) > limit
        else dataset
        for dataset in datasets
    ]
