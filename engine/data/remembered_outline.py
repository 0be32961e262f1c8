"""An outline for an interface that plans at every change, which a large table must not hold up."""

from functools import lru_cache
from pathlib import Path

from engine.base.cache import stamp
from engine.base.child import in_child
from engine.data.sources import Outline, outline
from engine.spec import Data, Spec

LARGE_TABLE_BYTES = 500_000


def remembered_outline(spec: Spec) -> Outline:
    """A large table is read in a child, and again only when it or the way to split it changes."""
    source = Path(spec.data.source)
    if not (source.is_absolute() and source.is_file()) or source.stat().st_size < LARGE_TABLE_BYTES:
        return outline(spec)
    tables = [name for name in (spec.data.source, spec.data.groups) if name not in (None, "none")]
    unsized = spec.data.model_copy(update={"size": None, "fit": Data().fit})
    found = _remembered(unsized, stamp(map(str, tables)))
    return found.at_size(spec.data.size) if spec.data.size else found


@lru_cache(maxsize=8)
def _remembered(data: Data, version: str) -> Outline:
    return _outline_apart(data)


@in_child
def _outline_apart(data: Data) -> Outline:
    """In a thread, its long calls would keep the interpreter from the keys."""
    return outline(Spec(data=data))
