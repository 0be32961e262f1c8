"""Copying the user's files into a run, so that nothing can change under it."""

import os
import shutil
from pathlib import Path

from engine.base.cache import content_digest
from engine.base.errors import BadInput
from engine.models.code_files import CodeCopy, UserCode
from engine.records.run import Run
from engine.store.folder import RunFolder

CODE = "code"
FILES = "files"


def copy_user_files(folder: RunFolder, run: Run, code: UserCode | None) -> dict[str, str]:
    """Copy the code, all files of weights and a search's genomes. Returns `Run.copies`."""
    spec, copies = run.spec, _copy_code(code, folder.path / CODE) if code else {}
    rivals = [name for name in spec.search.rivals if name.lower().endswith(".json")]
    genomes = [x for x in dict.fromkeys(spec.search.start + rivals) if x not in spec.model.genomes]
    weights = dict.fromkeys([spec.model.weights, *spec.varied_texts("model.weights")])
    weights |= dict.fromkeys(each.backbone.weights for each in run.networks() if each.backbone)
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
