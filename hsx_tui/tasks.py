"""Slow work that must neither hold up the keys nor, when it fails, end the interface."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, TypeVar

from textual.dom import DOMNode

from engine.base.errors import describe_error

Result = TypeVar("Result")


def task(action: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Run a method beside the interface, and show what goes wrong in it as a message.

    A call is dropped while an earlier one is under way, so a key pressed twice acts once.
    """

    async def guarded(node: DOMNode, *arguments: Any) -> None:
        app = node.app
        try:
            await action(node, *arguments)
        except Exception as error:
            app.notify(describe_error(error), severity="error", timeout=10)

    @wraps(action)
    def start(node: DOMNode, *arguments: Any) -> None:
        app, name = node.app, f"{action.__name__} of {id(node)}"
        if not any(each.name == name and not each.is_finished for each in app.workers):
            work: Callable[[], Any] = partial(guarded, node, *arguments)
            app.run_worker(work, name=name)  # The app's, so that it outlives its screen.

    return start


async def read_in_thread(read: Callable[..., Result], *arguments: Any) -> Result:
    """Run `read` like `asyncio.to_thread`, but let quitting abandon it. It must not write."""
    answer: Future[Result] = Future()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        try:
            answer.set_result(read(*arguments))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(answer)
