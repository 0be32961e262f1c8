"""Walking folders for image files, through links but never in a circle."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from engine.base.errors import BadInput

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff",
            ".ppm", ".pgm")  # fmt: skip
UNREAD_SUFFIXES = (".heic", ".heif", ".jxl", ".jp2", ".j2k", ".jpe", ".pbm", ".pnm", ".pfm", ".tga",
                   ".exr", ".hdr", ".svg", ".psd", ".dcm", ".dicom", ".nii", ".nii.gz", ".fits",
                   ".npy", ".npz", ".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw")  # fmt: skip
"""These suffixes mark pictures in formats that hsx does not decode."""


@dataclass(eq=False)
class Folder:
    path: Path
    files: list[str] = field(default_factory=list)
    """These are the images directly inside the folder."""
    unread: list[str] = field(default_factory=list)
    """These are the pictures directly inside whose format is not read."""
    folders: list["Folder"] = field(default_factory=list)
    unfollowed: list[str] = field(default_factory=list)
    """These are the links directly inside that lead nowhere, or back to a folder above them."""
    unreadable: str | None = None
    """This says why the folder could not be listed, which matters only if its images are wanted."""

    @property
    def name(self) -> str:
        return self.path.name

    def tree(self) -> list["Folder"]:
        """Return this folder and all below it."""
        return [self, *(each for folder in self.folders for each in folder.tree())]

    def images(self) -> list[str]:
        """Return the images at any depth. A folder that is reached by several links counts once."""
        once: dict[Path, Folder] = {}
        for folder in self.tree():
            folder.require_readable()
            for link in folder.unfollowed:
                if link.lower().endswith(SUFFIXES):
                    raise BadInput(f"{link} is a link that leads nowhere; repair or remove it")
            once.setdefault(folder.path.resolve(), folder)
        return sorted(file for folder in once.values() for file in folder.files)

    def filled(self) -> list["Folder"]:
        """Return the subfolders that hold images at some depth or cannot be read."""
        return [each for each in self.folders if each.files or each.unreadable or each.filled()]

    def require_readable(self) -> None:
        if self.unreadable:
            raise BadInput(f"cannot read {self.path}: {self.unreadable}")


def scan(path: Path, above: tuple[Path, ...] = ()) -> Folder:
    """List a folder and all below it. `above` holds the resolved paths that led here."""
    above = (*above, path.resolve())
    folder = Folder(path)
    try:
        entries = [entry for entry in os.scandir(path) if is_visible(entry.name)]
    except OSError as error:
        return Folder(path, unreadable=error.strerror)
    for entry in entries:
        name = entry.name.lower()
        if entry.is_symlink() and not _leads_on(Path(entry.path), above):
            folder.unfollowed.append(entry.path)
        elif entry.is_dir():
            folder.folders.append(scan(Path(entry.path), above))
        elif name.endswith(SUFFIXES):
            folder.files.append(entry.path)
        elif name.endswith(UNREAD_SUFFIXES):
            folder.unread.append(entry.path)
    folder.folders.sort(key=lambda each: each.name)
    return folder


def is_visible(name: str) -> bool:
    """Tell whether a name is the user's own, and not one that a system or an archiver left."""
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir")


def _leads_on(link: Path, above: tuple[Path, ...]) -> bool:
    if link.is_file():
        return True
    return link.is_dir() and not any(place.is_relative_to(link.resolve()) for place in above)
