"""Health, tasks and deliveries, as JSON."""

import json
from collections.abc import Awaitable, Callable

from aiohttp import web

from autodev.app.service import Service
from autodev.app.store import deliveries, jobs, reports
from autodev.app.tasks.states import State
from autodev.app.web.access import viewer_of

MAX_PAGE = 500

Reader = Callable[[Service, web.Request], Awaitable[object]]


def routes(service: Service) -> list[web.RouteDef]:
    def route(path: str, read: Reader, *, admin: bool = True) -> web.RouteDef:
        async def respond(request: web.Request) -> web.Response:
            if admin:
                await viewer_of(service, request)
            found = await read(service, request)
            if found is None:
                raise _error(web.HTTPNotFound, "Nothing is stored under that id.")
            return web.json_response(found)

        return web.get(path, respond)

    return [
        route("/api/health", _health, admin=False),
        route("/api/tasks", _tasks),
        route("/api/tasks/{id}", _task),
        route("/api/deliveries/{id}", _delivery),
    ]


def _error(kind: Callable[..., web.HTTPException], message: str) -> web.HTTPException:
    return kind(text=json.dumps({"error": message}), content_type="application/json")


async def _health(service: Service, _request: web.Request) -> object:
    counts = await service.database.read(jobs.count_by_status, service.clock.now())
    return {"status": "ok", "jobs": counts | {"running": service.dispatcher.running}}


async def _tasks(service: Service, request: web.Request) -> object:
    filters = {name: request.query[name] for name in ("repository", "kind") if name in request.query}
    if "state" in request.query:
        filters["state"] = request.query["state"].upper()
        if filters["state"] not in State.__members__:
            raise _error(web.HTTPBadRequest, f"state must be one of {', '.join(State)}.")
    limit = request.query.get("limit", "100")
    if not (limit.isdecimal() and len(limit) < 9 and 1 <= int(limit) <= MAX_PAGE):
        raise _error(web.HTTPBadRequest, f"limit must be a number from 1 to {MAX_PAGE}.")
    return await service.database.read(reports.list_tasks, filters, request.query.get("before"), int(limit))


async def _task(service: Service, request: web.Request) -> object:
    return await service.database.read(reports.describe_task, request.match_info["id"])


async def _delivery(service: Service, request: web.Request) -> object:
    return await service.database.read(deliveries.describe, request.match_info["id"])
