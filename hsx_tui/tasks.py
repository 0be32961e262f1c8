"""Slow work that must neither hold up the keys nor, when it fails, end the interface."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial, wraps
from typing import Any, TypeVar

from textual.dom import DOMNode

from engine.errors import BadInput

Result = TypeVar("Result")


def task(action: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Run a method beside the interface. What it refuses is shown as a message."""

    async def guarded(node: DOMNode, *arguments: Any) -> None:
        app = node.app
        try:
            await action(node, *arguments)
        except (BadInput, OSError) as error:
            app.notify(str(error), severity="error", timeout=10)

    @wraps(action)
    def start(node: DOMNode, *arguments: Any) -> None:
        # The app owns it, so that leaving a screen does not cut it short.
        node.app.run_worker(partial(guarded, node, *arguments), name=action.__name__)

    return start


async def read_in_thread(read: Callable[..., Result], *arguments: Any) -> Result:
    """Like `asyncio.to_thread`, but quitting does not wait for it. Not for work that writes."""
    answer: Future[Result] = Future()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        try:
            answer.set_result(read(*arguments))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(answer)
