"""The image files of a spec's source, with their classes, splits and groups."""

from pathlib import Path

from engine.data.image_files import Listing, list_images
from engine.spec import Data


def list_source(data: Data) -> Listing:
    return list_images(Path(data.source))
