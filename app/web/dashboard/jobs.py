"""The forms that start a job without an issue."""

from aiohttp import web

from autodev.app.framework import endpoints
from autodev.app.framework.service import Service
from autodev.app.web.dashboard.visit import Problem, Visit

OPERATIONS = {"new": "start_cifix_job", "upload": "start_upload_job"}


def most_bytes(visit: Visit) -> int:
    """Of the form's file, or 0 if it has none."""
    if endpoint := endpoints.find(service := Service(visit.service), OPERATIONS[visit.request.match_info["kind"]]):
        return endpoint.upload_bytes(service) if endpoint.upload_bytes else 0
    raise Problem(404, "No plugin that runs jobs is loaded.")


async def form(visit: Visit, status: int = 200, error: str = "") -> web.Response:
    return visit.render(
        "job.html",
        status,
        most_bytes=most_bytes(visit),
        repositories=await visit.repositories(),
        typed=visit.form,
        error=error,
    )


async def start(visit: Visit) -> web.Response:
    try:
        job = await visit.call(OPERATIONS[visit.request.match_info["kind"]], file=visit.file)
    except endpoints.Refusal as refusal:
        return await form(visit, refusal.status, str(refusal))
    return visit.go(f"/tasks/{job['id']}")
