"""Writes the tables of `configuration.md` from the settings classes. `scripts/docs` runs it."""

import re
from pathlib import Path

from coffea_pol import registry
from coffea_pol.core.config import Config
from coffea_pol.core.settings import Settings
from coffea_pol.running.options import FriendOptions

PAGE = Path(__file__).with_name("configuration.md")
_TABLE = re.compile(r"^(<!-- table of (\w+): .* -->\n)(?:\|.*\n)*", re.MULTILINE)


def _as_toml(value):
    if isinstance(value, Config):
        value = value.model_dump(exclude_defaults=True)
    if isinstance(value, dict):
        entries = ", ".join(f"{key} = {_as_toml(each)}" for key, each in value.items())
        return f"{{ {entries} }}" if entries else "{}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_toml, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _rows(fields, prefix=""):
    for name, field in fields.items():
        if isinstance(field.default, Config):
            yield from _rows(type(field.default).model_fields, f"{name}.")
            continue
        assert field.description, f"the setting {name} has no description"
        default = "" if field.default is None else f"`{_as_toml(field.default)}`"
        yield f"| `{prefix}{name}` | {default} | {field.description} |\n"


def _fields_of(table):
    """Find a table's settings. A process lists those that it adds, or gives another default."""
    common = Settings.model_fields
    if table == "running":
        return FriendOptions.model_fields
    if table == "all":
        return common
    fields = registry.process_named(table).settings_type.model_fields
    return {
        name: field
        for name, field in fields.items()
        if name not in common or field.default != common[name].default
    }


def updated_page():
    """Return the page, with each table as the settings classes have it now."""

    def table(marker):
        rows = "".join(_rows(_fields_of(marker[2])))
        return f"{marker[1]}| Key | Default | Meaning |\n|---|---|---|\n{rows}"

    return _TABLE.sub(table, PAGE.read_text("utf-8"))


if __name__ == "__main__":
    PAGE.write_text(updated_page(), "utf-8")
