"""The folder in which all users of a machine take turns on its devices."""

import logging
import os
import platform
from contextlib import suppress
from functools import cache
from pathlib import Path

from engine.base.cache import cache_root

log = logging.getLogger(__name__)

# It is local, it is root's, and only a file's owner may delete from it. A folder of hsx's own
# would belong to whoever came first, and Slurm gives each job its own /tmp and /dev/shm.
DEFAULT = "/var/tmp"


def machine_folder() -> Path:
    """Return `$HSX_LOCKS` or the default, or a folder in the user's cache if that is unusable."""
    shared = Path(os.environ.get("HSX_LOCKS") or DEFAULT).expanduser().absolute()
    if not os.path.lexists(shared):
        with suppress(OSError):
            shared.mkdir(parents=True)
            _open_to_all(shared)
    if _is_usable(shared):
        return shared
    _warn_once(shared)
    own = cache_root() / "locks" / platform.node()  # One cache may serve several machines.
    with suppress(OSError):
        own.mkdir(parents=True, exist_ok=True)
    return own


def _open_to_all(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        os.fchmod(descriptor, 0o1777)
    finally:
        os.close(descriptor)


def _is_usable(folder: Path) -> bool:
    try:
        if folder.is_symlink() and folder.lstat().st_uid not in (0, os.geteuid()):
            return False
        return folder.is_dir() and os.access(folder, os.R_OK | os.W_OK, effective_ids=True)
    except OSError:
        return False


@cache
def _warn_once(folder: Path) -> None:
    log.warning(
        "%s is not a folder that you may read and write, or is another user's link, so your runs "
        "do not queue with other users' runs; set HSX_LOCKS to a local folder of mode 1777",
        folder,
    )
