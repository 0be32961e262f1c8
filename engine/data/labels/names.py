"""When two spellings are one name."""

import re
import unicodedata
from functools import lru_cache

from engine.base import limits


@lru_cache(maxsize=limits.PHASES)
def plain(name: str) -> str:
    """Normalise a name, so that `Hole 1` equals `hole  1` and `3` equals `3.0`."""
    folded = tidy(unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^(\d+)\.0+$", r"\1", folded)


def tidy(name: str) -> str:
    """Remove control codes, extra spaces and a spreadsheet's apostrophe before a formula."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]|^'(?=[-=+@])", " ", name).split())
