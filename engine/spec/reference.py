"""The spec's reference page. `make docs` writes it to `docs/spec.md`."""

from itertools import groupby

from engine.base import limits
from engine.spec.fields import Setting, sections, settings
from engine.spec.writing import as_typed

INTRODUCTION = f"""\
# Spec reference

A spec is a TOML file. `hsx presets NAME > mine.toml` gives a commented one to edit, and
`hsx run mine.toml --dry-run` checks it and prints its plan.

- `--set KEY=VALUE` changes any setting. Words and lists need no quotes: `--set swap.to=gelu,mish`.
- A path in a file is relative to that file; a path after `--set` is relative to the working folder.
- `"auto"` leaves a value to hsx. `hsx export RUN --to FILE.toml` shows what it chose.
- A setting that the run's kind would ignore is an error, as is an unknown key.

`make docs` generates this page from `engine/spec/`.

## Limits

Input past a limit is refused before any work is done on it.

| what | limit |
|---|---|
| spec | {limits.SPEC_BYTES:,} bytes, {limits.SPEC_NESTING} levels of nesting |
| genome | {limits.GENOME_BYTES:,} bytes, {limits.GENOME_BLOCKS} blocks, \
{limits.GENOME_PARAMETERS:,} parameters |
| your code, with the files that it reads | {limits.CODE_BYTES:,} bytes |
| checkpoint | weights are looked for down to {limits.CHECKPOINT_NESTING} levels of nesting |
| image or video frame | {limits.IMAGE_PIXELS:,} pixels |
| video | {limits.VIDEO_FRAMES:,} frames |
| label file | {limits.LABEL_BYTES:,} bytes, {limits.LABEL_ROWS:,} rows, {limits.PHASES:,} phases |
| table of images | as a label file, with {limits.TABLE_CLASSES:,} classes; \
{limits.SEARCHED_FILES:,} files are searched for bare names |
| folds | {limits.FOLDS} |
| study | {limits.TRIALS:,} trials, counting probes and `max_seeds`; \
{limits.VARIED_VALUES:,} values in `[vary]`, `[tune]` and `[variants]` |
| search | {limits.SEARCH_TRAININGS:,} trainings |
"""


def reference() -> str:
    lines = [INTRODUCTION]
    for section, members in groupby(settings().values(), key=lambda setting: setting.section):
        title = f"`[{section}]`" if section else "Top level"
        lines += [f"## {title}", "", str(sections()[section].__doc__), ""]
        lines += ["| key | default | meaning |", "|---|---|---|", *map(_row, members), ""]
    return "\n".join(lines)


def _row(setting: Setting) -> str:
    is_everything = setting.several and setting.default == list(setting.choices) != []
    default = "all" if is_everything else f"`{as_typed(setting.default)}`"
    meaning = setting.help
    if setting.choices:
        label = "One of" if setting.closed and not setting.several else "Names"
        meaning += f" {label}: {', '.join(f'`{choice}`' for choice in setting.choices)}."
    return (
        f"| `{setting.name}` | {'' if setting.default in ('', [], {}) else default} | {meaning} |"
    )


if __name__ == "__main__":
    print(reference(), end="")
