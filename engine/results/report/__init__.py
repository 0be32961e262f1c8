"""A run as one self-contained HTML file."""

from pathlib import Path

from engine.base.errors import BadInput
from engine.results.export import FORMATS, check_destination, save
from engine.results.report.page import MARK, SavedFigure, page
from engine.store.folder import RunFolder
from engine.store.reading import load_run


def write_report(
    folder: RunFolder,
    to: Path,
    figures: Path | None = None,
    *,
    images: bool = False,
    force: bool = False,
) -> None:
    """An earlier report on the same run is replaced; any other file only with `force`.

    The user's images, and the names of their files and groups, appear only with `images`.
    """
    from engine.results.report.sections import sections

    force = force or _is_report_on(folder, to)
    check_destination(to, force=force)
    if to.suffix.lower() in (".pdf", *FORMATS):
        raise BadInput(f"a report is HTML, but {to.name} names another format; end it in .html")
    run = load_run(folder)
    if images and run.spec.is_video:
        raise BadInput(f"run {run.id} learnt from video, so its report has no images to show")
    parts = sections(folder, run, images=images)
    drawn = [part for _, members in parts for part in members if isinstance(part, SavedFigure)]
    files = {
        figures / f"{figure.name}.{suffix}": content
        for figure in drawn
        for suffix, content in (("svg", figure.svg), ("pdf", figure.pdf))
        if figures
    }
    for path in files:
        check_destination(path, force=force)
    files[to] = page(run, folder.notes(), parts).encode()
    for path, content in files.items():
        save(path, content)


def _is_report_on(folder: RunFolder, path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK.format(folder.id).encode() in file.read(500)
