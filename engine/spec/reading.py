"""From a TOML file, a preset and `--set` to a checked spec, with all of its errors at once."""

import copy
import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from engine.base import limits
from engine.base.errors import BadInput, suggest
from engine.spec import variations
from engine.spec.fields import STUDY_TABLES, VERDICT_KEYS, Setting, sections, settings
from engine.spec.lists import split_list
from engine.spec.paths import anchor, with_each_text
from engine.spec.presets import preset_path, preset_paths
from engine.spec.sections import Model, Spec

TomlTable = dict[str, Any]


class BadSpec(BadInput):
    """All that is wrong with a spec, by dotted key."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("\n".join(f"{key}: {problem}" for key, problem in problems.items()))
        self.problems = problems


def load_spec(source: str | Path, assignments: Iterable[str] = ()) -> Spec:
    """Read a file or preset, then apply `KEY=VALUE` assignments."""
    texts = {}
    for assignment in assignments:
        # A variant's name may itself hold the sign, as `train.lr=0.1` does.
        split = str.rpartition if assignment.startswith("labels.") else str.partition
        key, equals, text = split(assignment, "=")
        if not equals:
            raise BadInput(f"--set {assignment}: write KEY=VALUE, as in train.epochs=5")
        texts[key.strip()] = text.strip()
    return build_spec(read_table(source), texts)


def read_table(source: str | Path) -> TomlTable:
    """The unchecked content of a file or preset, with its paths made absolute."""
    path = Path(source).expanduser()
    if str(source) in preset_paths() or not (path.suffix or path.exists()):
        path = preset_path(str(source))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limits.SPEC_BYTES + 1)
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    table = _parse(text, str(path))
    table.setdefault("name", path.stem)
    _anchor_paths(table, path.absolute().parent)
    return table


def build_spec(table: TomlTable, texts: Mapping[str, str] | None = None) -> Spec:
    """Check `table` after applying `texts`: values by dotted key, as a person types them."""
    table = copy.deepcopy(table)
    variations.flatten(table)
    problems: dict[str, str] = {}
    for key, text in (texts or {}).items():
        try:
            _assign(table, *_entry(key, text))
        except BadInput as error:
            problems[key] = str(error)
    _anchor_paths(table, Path.cwd())
    _replace_values(table, _in_lower_case)
    if "search" in table:
        table.setdefault("kind", "search")
    problems |= _misplaced(table)
    try:
        spec = Spec.model_validate(table, context={"check_files": True})
    except ValidationError as error:
        for details in error.errors():
            key, problem = _explain(details)
            problems[key] = f"{problems[key]}; {problem}" if key in problems else problem
    if problems:
        raise BadSpec(problems)
    return _with_checked_variations(_with_checked_rivals(spec))


def _with_checked_rivals(spec: Spec) -> Spec:
    """Check each rival as `model.others` would, which knows the names in [model.genomes]."""
    given = {"genomes": spec.model.genomes, "others": spec.search.rivals}
    try:
        rivals = Model.model_validate(given, context={"check_files": True}).others
    except ValidationError as error:
        problems = (_explain(details)[1] for details in error.errors())
        raise BadSpec({"search.rivals": "; ".join(problems)}) from None
    return spec.model_copy(update={"search": spec.search.model_copy(update={"rivals": rivals})})


def _with_checked_variations(spec: Spec) -> Spec:
    """Check each value in `[vary]`, `[tune]` and `[variants]` as its own setting would."""
    problems: dict[str, str] = {}

    def checked(table: str, key: str, values: list[Any], label: str = "") -> list[Any]:
        problem = variations.key_problem(table, key) or ("" if values else "lists no value")
        try:
            found = [] if problem else [variations.checked_value(spec, key, x) for x in values]
        except ValidationError as error:
            section, details = key.partition(".")[0], error.errors()[0]
            problem = _explain(details | {"loc": (section, *details["loc"])})[1]
        if problem:
            earlier = f"{problems[table]}; " if table in problems else ""
            problems[table] = f"{earlier}{label}{key}: {problem}"
            return [None]
        return list({repr(value): value for value in found}.values())

    count = sum(map(len, [*spec.vary.values(), *spec.tune.values(), *spec.variants.values()]))
    if count > limits.VARIED_VALUES:
        raise BadInput(
            f"[vary], [tune] and [variants] hold {count:,} values, over the limit of "
            f"{limits.VARIED_VALUES:,}; use fewer"
        )
    tables: dict[str, Any] = {
        table: {key: checked(table, key, values) for key, values in getattr(spec, table).items()}
        for table in ("vary", "tune")
    }
    tables["variants"] = {
        name: {key: checked("variants", key, [x], f"{name}: ")[0] for key, x in changes.items()}
        for name, changes in spec.variants.items()
    }
    if problems:
        raise BadSpec(problems)
    return spec.model_copy(update=tables)


def _parse(text: str, origin: str) -> TomlTable:
    if len(text) > limits.SPEC_BYTES:
        raise BadInput(f"{origin} is over the limit of {limits.SPEC_BYTES:,} bytes for a spec")
    too_deep = BadInput(f"{origin} nests deeper than the limit of {limits.SPEC_NESTING} levels")
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{origin} is not valid TOML: {error}") from None
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [table]
    for _ in range(limits.SPEC_NESTING):
        holders = [item for item in level if isinstance(item, dict | list)]
        level = [
            value
            for holder in holders
            for value in (holder.values() if isinstance(holder, dict) else holder)
        ]
    if level:
        raise too_deep
    return table


def _entry(key: str, text: str) -> tuple[list[str], Any]:
    """Find where a typed value goes. Within a study's tables, a name may itself hold dots."""
    table, _, rest = key.partition(".")
    rest = rest.replace('"', "")
    if table not in STUDY_TABLES or not rest:
        is_emptied = table in STUDY_TABLES and not text
        return key.split("."), {} if is_emptied else _typed(settings().get(key), key, text)
    if table == "labels":
        return [table, rest], text
    if table == "variants":
        cuts = [(rest[:at], rest[at + 1 :]) for at, letter in enumerate(rest) if letter == "."]
        if not cuts:
            return [table, rest], _typed(None, key, text)
        name, own = next((cut for cut in cuts if variations.setting_of(cut[1])), cuts[0])
        return [table, name, own], _typed(variations.setting_of(own), key, text)
    if isinstance(whole := _typed(None, key, text), list):
        return [table, rest], whole
    return [table, rest], [_typed(variations.setting_of(rest), key, x) for x in _items(text)]


def _items(text: str) -> list[str]:
    items = split_list(text)
    is_bracketed = len(items) == 1 and text.startswith("[") and text.endswith("]")
    return split_list(text[1:-1]) if is_bracketed else items


def _typed(setting: Setting | None, key: str, text: str) -> Any:
    """Read typed text as the setting's type asks, so that words and lists need no quotes."""
    wants_text = setting is not None and setting.type is str
    if wants_text and setting and not setting.several and not text.startswith(('"', "'")):
        return text
    if not wants_text or text.startswith(("[", '"', "'")):
        try:
            return _parse(f"value = {text}", key)["value"]
        except BadInput:
            pass
    return _items(text) if setting and setting.several else text


def _assign(table: TomlTable, place: list[str], value: Any) -> None:
    *parents, name = place
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise BadInput(f"'{parent}' is a value, not a table")
    table[name] = value


def _given(table: TomlTable) -> Iterable[tuple[Setting, TomlTable]]:
    """Each setting that `table` gives, with the table that holds it."""
    for setting in settings().values():
        holder: Any = table
        for parent in setting.key.split(".")[:-1]:
            holder = holder.get(parent) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and setting.name in holder:
            yield setting, holder


def _replace_values(table: TomlTable, replace: Callable[[Setting, Any], Any]) -> None:
    """Replace each setting's value, and the values that variants give to it."""
    for setting, holder in _given(table):
        holder[setting.name] = replace(setting, holder[setting.name])
    variations.flatten(table)
    variations.replace_values(table, replace)


def _anchor_paths(table: TomlTable, base: Path) -> None:
    model = table.get("model")
    genomes = model.get("genomes") if isinstance(model, dict) else None
    inline = [name.lower() for name in genomes] if isinstance(genomes, dict) else []

    def anchored(setting: Setting, value: Any) -> Any:
        takes_genomes = setting.section == "model" or setting.key == "search.rivals"
        names = [*setting.choices, *inline * takes_genomes]
        change = partial(anchor, base=base, names=names)
        return with_each_text(value, change) if setting.path else value

    _replace_values(table, anchored)


def _in_lower_case(setting: Setting, value: Any) -> Any:
    is_choice = setting.closed and isinstance(value, str) and value.lower() in setting.choices
    return value.lower() if is_choice else value


def _misplaced(table: TomlTable) -> dict[str, str]:
    """Settings that this kind of run would ignore: better refused than silently dropped."""
    kind = table.get("kind", "study")
    if kind not in ("study", "search"):
        return {}
    has_rivals = any(x.key == "search.rivals" and holder[x.name] for x, holder in _given(table))
    ways_out = dict.fromkeys(VERDICT_KEYS, "remove it, name search.rivals, or change the kind")
    return {
        setting.key: f"has no effect when kind is '{kind}'; "
        + ways_out.get(setting.key, "remove it or change the kind")
        for setting, holder in _given(table)
        if not setting.applies(kind, video=True, rivals=has_rivals)
        and setting.key != "seeds"
        and setting.section in ("", "swap", "search", "model")
        and holder[setting.name] != setting.default
    }


def _explain(details: ErrorDetails) -> tuple[str, str]:
    key = ".".join(part for part in details["loc"] if isinstance(part, str)) or "spec"
    given = details["input"]
    if details["type"] == "extra_forbidden":
        return key, f"unknown key; {_suggest_key(key)}"
    if details["type"] == "literal_error" and key in settings():
        return key, f"'{given}' is not allowed; {suggest(str(given), settings()[key].choices)}"
    if details["type"] == "value_error":
        return key, str(details["ctx"]["error"])
    if details["type"] in ("model_type", "dict_type"):
        return key, f"should be a table: write [{key}] with its keys below it"
    rule = details["msg"].removeprefix("Input ").partition(", unable")[0]
    return key, f"{rule[0].lower()}{rule[1:]}, not {str(given)[:60]!r}"


def _suggest_key(key: str) -> str:
    parent, _, name = key.rpartition(".")
    elsewhere = [setting.key for setting in settings().values() if setting.name == name]
    if elsewhere:
        return f"did you mean '{elsewhere[0]}'?"
    if name in ("learning_rate", "learningrate"):
        return "did you mean 'train.lr'?"
    return suggest(name, sections().get(parent, Spec).model_fields)
