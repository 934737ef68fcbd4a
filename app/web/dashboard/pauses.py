"""The buttons that pause and resume work, which may stand on any page."""

from aiohttp import web

from autodev.app.web.dashboard.context import PageContext
from autodev.app.web.dashboard.signin import local


async def switch(ctx: PageContext) -> web.Response:
    return await ctx.act(f"{ctx.request.match_info['switch']}_work", "", back=local(ctx.query("next")))
