"""Copying the user's files into a run, so that nothing can change under it."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from engine.base.cache import content_digest, stamp
from engine.base.errors import BadInput
from engine.models.code_files import MANIFEST, CodeCopy, UserCode
from engine.records.network import Network
from engine.spec import Spec
from engine.store.folder import RunFolder

CODE = "code"
FILES = "files"


@dataclass(frozen=True)
class CodeDigests:
    """The digests of the files in a run's copy of the user's code."""

    files: dict[Path, str]
    copies: dict[str, Path]
    apart: set[Path]
    """The files that the spec names, but that no other file imports or mentions."""

    @classmethod
    def of_run(cls, folder: Path, copies: dict[str, Path]) -> Self | None:
        if (copy := CodeCopy.around(folder / CODE)) is None:
            return None
        files = {file: content_digest([file]) for file in copy.files() if file.name != MANIFEST}
        imported = {name for own in copy.relative_imports.values() for name in own}
        sources = {file: file.read_bytes() for file in files if file.suffix == ".py"}
        apart = {
            file
            for file in sources.keys() & set(copies.values())
            if imported.isdisjoint([file.stem, *file.relative_to(copy.folder).parts])
            and not any(os.fsencode(file.stem) in sources[x] for x in sources if x != file)
        }
        return cls(files, copies, apart)

    def of(self, network: Network) -> str | None:
        """One digest of all that the network could use, which another variant's file leaves be."""
        if not network.uses_code:
            return None
        named = [self.copies.get(str(file), file) for file in sorted(network.code_files)]
        unused = self.apart - set(named)
        used = [(file.name, digest) for file, digest in self.files.items() if file not in unused]
        # Two of the files may have one name, so it also matters which of them the network names.
        return stamp([], [used, [self.files.get(file) for file in named]])


def copy_user_files(folder: RunFolder, spec: Spec, code: UserCode | None) -> dict[str, str]:
    """Copy the code, the starting weights and a search's first genomes. Returns `Run.copies`."""
    copies = _copy_code(code, folder.path / CODE) if code else {}
    genomes = [name for name in spec.search.start if name not in spec.model.genomes]
    weights = dict.fromkeys([spec.model.weights, *spec.varied_texts("model.weights")])
    files = [name for name in (*weights, *genomes) if name.startswith("/")]
    for number, name in enumerate(files):
        copies[name] = _copy(Path(name), folder.path / FILES / str(number) / Path(name).name)
    return {name: str(path.relative_to(folder.path)) for name, path in copies.items()}


def edited_code(folder: RunFolder) -> list[Path]:
    """The user's files that no longer equal the run's copy of its code."""
    copy = CodeCopy.around(folder.path / CODE)
    return copy.changed_originals() if copy else []


def _copy_code(code: UserCode, target: Path) -> dict[str, Path]:
    places = [place for imports in code.imports.values() for place in imports.values()]
    folders = [path.parent for path in (*code.digests, *places)]
    origin = Path(os.path.commonpath([*folders, code.cwd or folders[0]]))
    for file, digest in code.digests.items():
        if content_digest([_copy(file, target / file.relative_to(origin))]) != digest:
            raise BadInput(f"{file} changed while the run was being planned; start it again")
    imports = {
        str(folder.relative_to(origin)): {
            name: str(place.relative_to(origin)) for name, place in own.items()
        }
        for folder, own in code.imports.items()
    }
    cwd = str(code.cwd.relative_to(origin)) if code.cwd else None
    CodeCopy(target, origin, imports, cwd).write_manifest()
    return {name: target / path.relative_to(origin) for name, path in code.named.items()}


def _copy(source: Path, target: Path) -> Path:
    """The copy is no more readable to others than its source."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        shutil.copy(source, target)
    except (FileNotFoundError, PermissionError) as error:
        raise BadInput(f"cannot copy {source} into the run: {error.strerror}") from None
    with target.open("rb") as file:
        os.fsync(file.fileno())
    return target
