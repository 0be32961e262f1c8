"""The error that users are meant to read, and the wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(Exception):
    """Something the user gave is wrong. The message names the thing, the cause and the way out."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """Suggest the choice nearest to a wrong name, or list the choices if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(wrong.lower(), by_lower_case, n=1)
    if near:
        return f"did you mean '{by_lower_case[near[0]]}'?"
    names = list(by_lower_case.values())
    if not names:
        return "there is none to choose from"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def describe_error(error: BaseException) -> str:
    """Describe an exception in one line, for a record or a message."""
    if isinstance(error, BadInput):
        return str(error)
    first_line = str(error).strip().partition("\n")[0][:300]
    return f"{type(error).__name__}: {first_line}".removesuffix(": ")
