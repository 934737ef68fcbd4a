"""The forms that start a job without an issue."""

from aiohttp import web

from autodev.app.framework import endpoints
from autodev.app.framework.endpoints import Refusal
from autodev.app.framework.service import Service
from autodev.app.web.dashboard.context import PageContext

OPERATIONS = {"new": "start_cifix_job", "upload": "start_upload_job"}


def most_bytes(ctx: PageContext) -> int:
    """The size limit of the form's file, or 0 if it has none."""
    service = Service(ctx.node)
    if endpoint := service.named(endpoints.Endpoint).get(OPERATIONS[ctx.request.match_info["kind"]]):
        return endpoint.upload_bytes(service) if endpoint.upload_bytes else 0
    raise Refusal(404, "No plugin that runs jobs is loaded.")


async def form(ctx: PageContext, status: int = 200, error: str = "") -> web.Response:
    most, repositories = most_bytes(ctx), await ctx.repositories()
    return ctx.render("job.html", status, most_bytes=most, repositories=repositories, typed=ctx.form, error=error)


async def start(ctx: PageContext) -> web.Response:
    try:
        job = await ctx.call(OPERATIONS[ctx.request.match_info["kind"]], file=ctx.file)
    except Refusal as refusal:
        return await form(ctx, refusal.status, str(refusal))
    return ctx.redirect(f"/tasks/{job['id']}")
