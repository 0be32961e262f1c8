"""Calling a function in a child process, so that this one need not import torch."""

import importlib
import os
import pickle
import subprocess
import sys
from typing import Any

from engine.base.errors import BadInput, describe_error

_is_child = False


class ChildFailed(OSError):
    """The child ended for a reason other than bad input."""


def call_in_child(function: str, *arguments: object) -> Any:
    """`function` is written as `package.module:name`. A BadInput that it raises is raised here."""
    if _is_child:
        return _find(function)(*arguments)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__, function],
        input=pickle.dumps(arguments),
        capture_output=True,
    )
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_words or f"status {child.returncode}"
        raise ChildFailed(f"{function} failed ({cause}); `hsx doctor` checks the install")
    answer = pickle.loads(child.stdout)
    if isinstance(answer, BadInput):
        raise answer
    return answer


def _find(function: str) -> Any:
    module, _, name = function.partition(":")
    return getattr(importlib.import_module(module), name)


def _answer(function: str) -> None:
    global _is_child
    _is_child = True
    # The user's code and libraries may print, so the answer gets the real output to itself.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        answer = _find(function)(*pickle.load(sys.stdin.buffer))
    except BadInput as error:
        answer = BadInput(str(error))
    except Exception as error:
        sys.exit(describe_error(error))
    with output:
        pickle.dump(answer, output)
    os._exit(0)  # Unloading torch takes half a second.


if __name__ == "__main__":
    from engine.base import child  # Other modules see that one, and not __main__.

    child._answer(sys.argv.pop())
