"""Runs a bot that was written for gidgethub's own router as a plugin."""

import functools
import inspect
import re
from collections.abc import Iterator
from typing import Any

from gidgethub import routing, sansio

from autodev.app.core.errors import Ignored
from autodev.app.framework.context import Context
from autodev.app.framework.router import Router


def adapt(theirs: routing.Router) -> Router:
    """Make each callback a handler, so that each is retried alone."""
    router, handler_of = Router(), functools.cache(functools.partial(_handler, theirs))
    for event, callback in _routes(theirs):
        router.on(event)(handler_of(callback))
    return router


def _routes(theirs: routing.Router) -> Iterator[tuple[str, Any]]:
    # gidgethub has no public way to list them.
    for event, callbacks in theirs._shallow_routes.items():
        yield from ((event, callback) for callback in callbacks)
    for event, details in theirs._deep_routes.items():
        for key, values in details.items():
            for value, callbacks in values.items():
                # Any other detail is matched when the handler runs.
                by_action = key == "action" and re.fullmatch(r"[\w-]+", str(value), re.ASCII)
                yield from ((f"{event}.{value}" if by_action else event, callback) for callback in callbacks)


def _handler(theirs: routing.Router, callback: Any) -> Any:
    async def handle(ctx: Context) -> None:
        event = sansio.Event(ctx.payload, event=ctx.event.partition(".")[0], delivery_id=ctx.delivery_id)
        if callback not in theirs.fetch(event):
            raise Ignored
        app = ctx._node.github
        client = app.rest.client if ctx._installation is None else app.installation(ctx._installation)
        wants_session = "session" in inspect.signature(callback).parameters  # As CPython's bots do.
        await callback(event, client, **({"session": client.transport.session} if wants_session else {}))

    handle.__name__ = getattr(callback, "__name__", type(callback).__name__)
    return handle
