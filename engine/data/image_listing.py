"""The image files of a spec's source, with their classes, splits and groups."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from engine.base.errors import BadInput
from engine.data.group_table import read_groups
from engine.data.image_files import Listing, in_order, list_images
from engine.data.image_table import list_table
from engine.data.splits import SPLITS
from engine.spec import Data
from engine.spec.names import is_table_source


def list_source(data: Data) -> Listing:
    source = Path(data.source)
    if is_table_source(data.source):
        listing, folder = list_table(source, data.groups), source.parent
    else:
        listing, folder = _list_folder(source), source
    if data.groups is not None and data.groups != "none":
        listing = _with_groups(listing, Path(data.groups), folder)
    _refuse_classes_as_groups(listing, data.groups or data.source)
    return listing


def _list_folder(folder: Path) -> Listing:
    try:
        return list_images(folder)
    except BadInput as error:
        if table := min(folder.glob("*.[ct]sv"), default=None):
            raise BadInput(
                f"{error}\nIf a table such as {table} holds the labels, give it as data.source."
            ) from None
        raise


def _with_groups(listing: Listing, table: Path, folder: Path) -> Listing:
    counts = {split: len(listing.files[split]) for split in SPLITS if split in listing.files}
    splits = [split for split, count in counts.items() for _ in range(count)]
    groups, notes = read_groups(table, in_order(listing.files), splits, folder)
    remaining = iter(groups)
    by_split: dict[str, list[str]] = {k: list(islice(remaining, x)) for k, x in counts.items()}
    return replace(listing, groups=by_split, notes=listing.notes + notes)


def _refuse_classes_as_groups(listing: Listing, table: str) -> None:
    """People also say `group` for patients against controls, which are the classes."""
    if listing.groups is None or len(listing.groups) > 1:
        return
    groups, classes = listing.groups["train"], len(listing.classes)
    if len(set(groups)) == classes == len(set(zip(groups, listing.labels["train"], strict=True))):
        raise BadInput(
            f"{table}: each class is one group, such as '{groups[0][:40]}', so none could be both "
            'learnt and tested; give groups such as patients, or set data.groups = "none"'
        )
