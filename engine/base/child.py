"""Calling a function in a child process, so that this one need not import torch."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from engine.base.errors import BadInput, describe_error

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_is_child = False


class ChildFailed(OSError):
    """The child ended for a reason other than bad input."""


def in_child(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a module's function run in a child process. A BadInput that it raises is raised here.

    Its module must not import torch; the function itself imports what it needs.
    """

    @wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return function(*args, **kwargs) if _is_child else _call(call, args, kwargs)

    return call


def _call(function: Any, args: Any, kwargs: Any) -> Any:
    child = subprocess.run(
        [sys.executable, "-P", "-c", f"from {__name__} import _child_main; _child_main()"],
        input=pickle.dumps((function, args, kwargs)),
        capture_output=True,
    )
    if child.returncode:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_line or f"status {child.returncode}"
        raise ChildFailed(f"{function.__name__} failed ({cause}); `hsx doctor` checks the install")
    answer = pickle.loads(child.stdout)
    if isinstance(answer, BadInput):
        raise answer
    return answer


def _child_main() -> None:
    global _is_child
    _is_child = True
    # The user's code and libraries may print, so the answer gets the real output to itself.
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        answer = function(*args, **kwargs)
    except BadInput as error:
        answer = BadInput(str(error))
    except Exception as error:
        sys.exit(describe_error(error))
    with output:
        pickle.dump(answer, output)
    os._exit(0)  # Unloading torch takes half a second.
