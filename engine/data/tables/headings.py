"""The headings that people give to the columns of a table of files, and which column is which."""

import re
from collections.abc import Collection, Sequence

from engine.base.text import listed
from engine.data.labels.columns import words

Ranks = Sequence[str]
"""These are patterns for a heading's letters. A column of an earlier rank is preferred."""

_IMAGE = "(image|img|picture|photo|scan|xray)s?"
_ID = "(ids?|uid|identifier|index|idx|code|key|number|num|no|nr)"
_PERSON = "(patient|subject|participant|person|donor|animal|individual)s?"
_PART = "(case|lesion|study|exam|series|visit|session|slide|specimen|video)s?"
_CLASS = "(label|class|classes|category|diagnosis|dx|target|finding|findinglabel|groundtruth)s?"

PATH: Ranks = (
    f"(full|rel|relative|abs|absolute)?({_IMAGE})?(file)?paths?|pathto({_IMAGE}|file)",
    f"({_IMAGE})?(files?|filenames?|fname)|{_IMAGE}(name)?",
    f"({_IMAGE}|file|isic){_ID}",
    "id|idcode|name",
)
LABEL: Ranks = (
    f"(true|gt|image|class)?{_CLASS}(name)?",
    f"{_CLASS}{_ID}",
    "y|gt|species|breed|disease|pathology|grade|level",
)
GROUP: Ranks = (
    f"(anon|anonymous|anonymi[sz]ed)?({_PERSON}|pat|subj|mouse|group)({_ID}|name)?|pid|mrn",
    f"{_PART}(instance)?({_ID}|name)?",
)
SPLIT: Ranks = ("(data|dataset)?splits?(name)?",)
NAME: Ranks = (*PATH[:-1], f"(video|clip|recording)s?({_ID}|name|file|path)?", PATH[-1])
"""These head the first of the two columns in a table of groups."""

_TRAITS = {"age", "sex", "gender", "weight", "height", "size", "race", "ethnicity", "birth",
           "position", "orientation"}  # fmt: skip


def columns_headed(header: list[str], ranks: Ranks, taken: Collection[int] = ()) -> list[int]:
    """Return the columns of the first rank that has any, apart from those `taken`."""
    letters = {x: "".join(words(cell)) for x, cell in enumerate(header) if x not in taken}
    found = ([x for x in letters if re.fullmatch(rank, letters[x])] for rank in ranks)
    return next(filter(None, found), [])


def may_name_people(heading: str) -> bool:
    """Tell whether a heading is like `patient_ref`, and not like `Patient Age`."""
    said = words(heading)
    return _TRAITS.isdisjoint(said) and any(re.fullmatch(f"{_PERSON}{_ID}?", x) for x in said)


def quoted(header: list[str], columns: Sequence[int], most: int = 12) -> str:
    names = [f"'{header[x][:40]}'" if header[x] else f"column {x + 1}" for x in columns[:most]]
    return listed(names + [f"{len(columns) - most:,} more"] * (len(columns) > most))
