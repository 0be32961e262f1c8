"""A run's network as a file of plain PyTorch, which needs no hsx."""

from engine.base.child import in_child
from engine.records.run import Run
from engine.results.python_file.subject import Subject, choose_subject
from engine.store.folder import RunFolder


def python_file(folder: RunFolder, run: Run, wanted: str | None) -> tuple[bytes, str]:
    """Return the file's content, and what that is."""
    subject = choose_subject(folder, run, wanted)
    remark = "" if subject.choice else " (the run holds no weights for it)"
    what = f"the code of {subject.name}{remark}, checked against hsx's own network,"
    return _checked_code(subject).encode(), what


@in_child
def _checked_code(subject: Subject) -> str:
    from engine.results.python_file.writing import checked_code

    return checked_code(subject)
