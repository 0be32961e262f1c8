"""Which files of a run's copy of the user's code each network depends on, as one digest."""

import os
import re
from collections import defaultdict
from pathlib import Path

from engine.base.cache import content_digest, stamp
from engine.models.code_files import MANIFEST, CodeCopy
from engine.records.network import Network


class CodeDigests:
    """Leaves out of a network's digest the files that only other variants' code refers to.

    Code refers to a module or a file if it holds that name as a word, be it in an import or in a
    string. A file that no code refers to may be reached in any way, so it counts for all.
    """

    def __init__(self, copy: CodeCopy, copies: dict[str, Path]) -> None:
        self._copies = copies
        self._digests = {x: content_digest([x]) for x in copy.files() if x.name != MANIFEST}
        modules = [
            (name, copy.folder / place)
            for places in copy.relative_imports.values()
            for name, place in places.items()
        ]
        by_name: dict[str, set[Path]] = defaultdict(set)
        for file in self._digests:
            own = [name for name, place in modules if file.is_relative_to(place)]
            for name in own or [file.stem if file.suffix == ".py" else file.name]:
                by_name[name].add(file)
        self._refers_to = {
            file: _referred_to(file, by_name) for file in self._digests if file.suffix == ".py"
        }
        # A package is used whole, since its files can reach one another by relative imports.
        self._package = {file: files for files in by_name.values() for file in files}
        named = (self._package.get(file, ()) for file in copies.values())
        self._for_all = set(self._digests).difference(*named, *self._refers_to.values())

    def of(self, network: Network) -> str | None:
        if not network.uses_code:
            return None
        named = [self._copies.get(str(file), file) for file in sorted(network.code_files)]
        used, waiting = set(), {*named, *self._for_all}
        while waiting:
            waiting = {x for file in waiting for x in self._package.get(file, [file])}
            used |= waiting
            waiting = {x for file in waiting for x in self._refers_to.get(file, ())} - used
        contents = [(file.name, digest) for file, digest in self._digests.items() if file in used]
        # Two of the files may have one name, so it also matters which of them the network names.
        return stamp([], [contents, [self._digests.get(file) for file in named]])


def _referred_to(file: Path, by_name: dict[str, set[Path]]) -> set[Path]:
    """The files outside its own package that the code in `file` names."""
    source, found = file.read_bytes(), set()
    for name, files in by_name.items():
        word = os.fsencode(name)
        pattern = rb"(?<!\w)(?<!self\.)%s(?!\w)" % re.escape(word)
        if file not in files and word in source and re.search(pattern, source):
            found |= files
    return found
