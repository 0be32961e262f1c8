"""A spec as TOML, and as the command that runs it."""

import json
import shlex
import textwrap
from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import tomli_w

from engine.base.errors import BadInput
from engine.spec import variations
from engine.spec.fields import STUDY_TABLES, Setting, sections, settings
from engine.spec.paths import relocated, with_each_text
from engine.spec.reading import build_spec
from engine.spec.sections import Spec


def changed(spec: Spec, base: Spec | None = None) -> dict[str, Any]:
    """The values of `spec` that differ from those of `base`, or from the defaults."""
    base = base or Spec()
    return {
        key: setting.value_in(spec)
        for key, setting in settings().items()
        if setting.value_in(spec) != setting.value_in(base)
    }


def to_toml(
    spec: Spec, *, commented: bool = False, copies: Mapping[str, Path] | None = None
) -> str:
    """Every setting that bears on the run. With `commented`, each comes with its help.

    Files that have `copies` are named by those.
    """
    relevant = [each for each in settings().values() if each.applies_to(spec)]
    values = {setting.key: setting.value_in(spec) for setting in relevant}
    if copies:

        def moved(setting: Setting, value: Any) -> Any:
            return (
                with_each_text(value, partial(relocated, copies=copies)) if setting.path else value
            )

        values = {key: moved(settings()[key], deepcopy(value)) for key, value in values.items()}
        variations.replace_values(values, moved)
    lines: list[str] = []
    plain = [setting for setting in relevant if setting.key not in STUDY_TABLES]
    for section, members in groupby(plain, key=lambda setting: setting.section):
        if section:
            lines += ["", f"# {sections()[section].__doc__}"] if commented else [""]
            lines.append(f"[{section}]")
        for setting in members:
            lines += _lines(setting, values[setting.key], commented)
    for key in filter(values.__contains__, STUDY_TABLES):
        lines += _table_lines(settings()[key], values[key], commented)
    return "\n".join(lines) + "\n"


def to_command(spec: Spec, preset: str = "default", base: Spec | None = None) -> str:
    """The `hsx run` line for `spec`, as changes to `preset`, whose content is `base`."""
    words = ["hsx", "run", preset]
    for key, value in changed(spec, base).items():
        texts = {key: as_typed(value)}
        # Entries would add to a table that the preset has, where the whole replaces it.
        if key in STUDY_TABLES and not (base and getattr(base, key)):
            entries = typed_entries(key, value)
            texts = entries if _reads_back(entries, key, value) else texts
        for name, text in texts.items():
            words += ["--set", f"{name}={text}"]
    return shlex.join(words)


def typed_entries(key: str, table: Mapping[str, Any]) -> dict[str, str]:
    """One of a study's tables as typed values by dotted key, as in `vary.train.lr`."""
    if key == "variants":
        table = {f"{name}.{own}": x for name in table for own, x in table[name].items()}
    return {
        f"{key}.{name}": ",".join(map(as_typed, x)) if isinstance(x, list) else as_typed(x)
        for name, x in table.items()
    }


def _reads_back(entries: Mapping[str, str], key: str, table: Mapping[str, Any]) -> bool:
    """Whether `--set` makes this table of the entries. It strips them, and splits at an `=`."""
    if any("=" in name or name != name.strip() for name in entries):
        return False
    try:
        return bool(
            getattr(build_spec({}, {k: x.strip() for k, x in entries.items()}), key) == table
        )
    except BadInput:
        return False


def as_typed(value: Any) -> str:
    """A value as a person would type it after `--set KEY=` or into a form."""
    value = str(value) if isinstance(value, Path) else value
    if isinstance(value, str) and value == value.strip() and not value.startswith(('"', "'")):
        return value
    # A size keeps its brackets, since among varied values `96,48` would be two squares.
    if isinstance(value, list) and all(
        isinstance(item, str) and item.replace("_", "").isalnum() for item in value
    ):
        return ",".join(value)
    return "auto" if value is None else _inline(value)


def _lines(setting: Setting, value: Any, commented: bool) -> list[str]:
    assignment = f"{setting.name} = {_inline('auto' if value is None else value)}"
    if not commented:
        return [] if value in (None, [], {}) and value == setting.default else [assignment]
    choices = f" One of: {', '.join(setting.choices)}." if setting.closed else ""
    comment = textwrap.wrap(setting.help + choices, 98)
    return [*(f"# {line}" for line in comment), assignment]


def _table_lines(setting: Setting, table: dict[str, Any], commented: bool) -> list[str]:
    """An empty table's heading is a comment, so that the user can add the table anywhere."""
    lines = ["", *(f"# {line}" for line in textwrap.wrap(setting.help, 98))] if commented else []
    tables = {setting.key: table} if table else {}
    if setting.key == "variants":
        tables = {f"variants.{_inline(name)}": changes for name, changes in table.items()}
    for heading, entries in tables.items():
        lines += [*[""] * (not commented), f"[{heading}]"]
        lines += [f"{_inline(key)} = {_inline(value)}" for key, value in entries.items()]
    heading = "variants.NAME" if setting.key == "variants" else setting.key
    return lines + [f"# [{heading}]"] * (commented and not tables)


def _inline(value: Any) -> str:
    """TOML on one line, which `--set` needs and tomli-w does not write for tables and lists."""
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key, ensure_ascii=False)} = {_inline(item)}"
                 for key, item in value.items() if item is not None)  # fmt: skip
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").rstrip("\n")
