"""The names behind the numbers by which predictions know images and videos, and their file."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from engine.base.files import write_atomically


@dataclass(frozen=True)
class Examples:
    """The lists follow the numbers of the examples."""

    names: list[str] | None = None
    """Each image's absolute path, or each video's name. A built-in image set has none."""
    groups: list[str] | None = None
    samples: list[str] | None = None
    """A digest of a little of each video's content, by which a renamed copy is known."""

    def name(self, example: int | None) -> str | None:
        return self.names[example] if self.names and example is not None else None

    def group(self, example: int | None) -> str | None:
        return self.groups[example] if self.groups and example is not None else None


def write_examples(path: Path, examples: Examples) -> None:
    write_atomically(path, gzip.compress(json.dumps(vars(examples)).encode(), compresslevel=1))


def read_examples(path: Path) -> Examples:
    """A run that has no such file knows its examples only by their numbers."""
    return (
        Examples(**json.loads(gzip.decompress(path.read_bytes()))) if path.exists() else Examples()
    )
