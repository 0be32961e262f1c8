"""Describing and selecting sites, without torch. A site is one call of an activation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from engine.base.errors import BadInput, suggest
from engine.spec.names import BANDS, GATE, GROUPS


@dataclass(frozen=True)
class Site:
    name: str
    """The module's path; `#2` marks its second call, and `:relu` a function that it calls."""
    group: str
    stage: int | None
    """From 1. None in the stem and the head."""
    band: str
    activation: str


def select(
    sites: Sequence[Site], selector: str, defined: Mapping[str, Sequence[str]] | None = None
) -> list[Site]:
    """The sites that `GROUP` or `GROUP/BAND` names.

    GROUP is a standard or `defined` group, `stageN`, a module's path, or a glob on site names.
    Gates count only if they are named: by their band, or by a glob that matches nothing else.
    """
    group, _, band = selector.partition("/")
    if band and band not in BANDS:
        raise BadInput(f"unknown band '{band}' in '{selector}'; {suggest(band, BANDS)}")
    defined = defined or {}
    names_gates = band == GATE
    if group in defined:
        globs = [f"{x}/{GATE}" if names_gates and "/" not in x else x for x in defined[group]]
        members = {site for glob in globs for site in select(sites, glob)}
        names_gates = True
        chosen = [site for site in sites if site in members]
    elif group in GROUPS:
        chosen = [site for site in sites if group in ("all", site.group)]
    elif stage := re.fullmatch(r"stage(\d+)", group):
        chosen = [site for site in sites if site.stage == int(stage[1])]
    else:
        chosen = [site for site in sites if _matches(site.name, group)]
        if not chosen:
            known = [*GROUPS, *defined, *(site.name for site in sites)]
            raise BadInput(f"'{group}' is no group and matches no site; {suggest(group, known)}")
        names_gates |= all(site.band == GATE for site in chosen)
    chosen = [site for site in chosen if names_gates or site.band != GATE]
    return [site for site in chosen if band in ("", site.band)]


def dropped_result(site: str) -> BadInput:
    return BadInput(
        f"site {site} cannot be swapped: the network drops its result or calls it through a plain "
        "list, so a swap would change nothing. Mend forward(), or leave the site out"
    )


def _matches(name: str, glob: str) -> bool:
    return fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}[.#:]*")
