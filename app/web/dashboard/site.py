"""The dashboard's routes, and what holds for all of them."""

import contextlib
import functools
import mimetypes
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from yarl import URL

from autodev.app.core.logs import logger
from autodev.app.framework.endpoints import Outage, Refusal
from autodev.app.github.manifest import CALLBACK_PATH
from autodev.app.runtime.node import Node
from autodev.app.store import kill_switch
from autodev.app.web import access, bodies
from autodev.app.web.dashboard import (
    deliveries,
    jobs,
    listing,
    overview,
    pauses,
    repositories,
    signin,
    spending,
    task,
    unsent,
)
from autodev.app.web.dashboard.context import PageContext, assets, missing

log = logger(__name__)

Page = Callable[[PageContext], Awaitable[web.Response]]

MOST_FORM_BYTES = 1024 * 1024
FAILED = "This failed, perhaps half way. The service's log has the cause. Look before you send it again."
# The API and the webhooks answer programs, and keep their own 404 and 405.
ANY_OTHER = "/{address:(?!api/|webhooks/).*}"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}

OPEN: dict[str, Page] = {
    "GET /sign-in": signin.form,
    "GET /sign-in/github": signin.to_github,
    f"GET {CALLBACK_PATH}": signin.from_github,
    "POST /sign-in": signin.with_token,
}
SIGNED_IN: dict[str, Page] = {
    "POST /sign-out": signin.sign_out,
    "GET /": overview.overview,
    "POST /{switch:pause|resume}": pauses.switch,
    "POST /setup/check": overview.check_setup,
    "GET /spending": spending.page,
    "GET /spending/{measure}.csv": spending.download,
    "GET /tasks": listing.listing,
    "GET /tasks/{id}": task.summary,
    "GET /tasks/{id}/timeline": task.timeline,
    "GET /tasks/{id}/changes": task.changes,
    "GET /tasks/{id}/changes/{number:[0-9]{1,6}}": task.raw_patch,
    "GET /tasks/{id}/agents/{name:.+}": task.transcript,
    "GET /tasks/{id}/pictures/{name:.+}": task.picture,
    "POST /tasks/{id}/{operation:[a-z]+}": task.act,
    "GET /repositories": repositories.listing,
    "GET /repositories/{owner}/{name}": repositories.repository,
    "POST /repositories/{owner}/{name}/{path}": repositories.act,
    "GET /deliveries": deliveries.listing,
    "GET /deliveries/{id}": deliveries.delivery,
    "POST /deliveries/{id}/{operation:retry|replay}": deliveries.replay,
    "GET /dead-letters": deliveries.dead_letters,
    "POST /dead-letters/{id}/replay": deliveries.replay_dead_letter,
    "GET /jobs/{kind:new|upload}": jobs.form,
    "POST /jobs/{kind:new|upload}": jobs.start,
}


def routes(node: Node) -> list[web.RouteDef]:
    async def respond(page: Page, request: web.Request, *, guarded: bool) -> web.Response:
        response = await _answer(PageContext(node, request), page, guarded=guarded)
        response.headers.update(HEADERS)
        return response

    def route(place: str, page: Page) -> web.RouteDef:
        (method, path), handler = place.split(), functools.partial(respond, page, guarded=place in SIGNED_IN)
        return web.get(path, handler) if method == "GET" else web.post(path, handler)

    async def unknown(request: web.Request) -> web.Response:
        if request.method not in access.SAFE_METHODS:  # Such as a webhook that is sent to the wrong path.
            raise web.HTTPNotFound
        return await respond(_no_such_page, request, guarded=False)

    known = (route(place, page) for place, page in (OPEN | SIGNED_IN).items())
    return [web.get("/static/{name}", _static), *known, web.route("*", ANY_OTHER, unknown)]


async def _identify(ctx: PageContext, *, leaving: bool = False) -> None:
    ctx.signed_in = await access.identify(ctx.node, ctx.request, leaving=leaving)
    ctx.holds = await ctx.node.database.read(kill_switch.seen_by, ctx.viewer)


async def _no_such_page(ctx: PageContext) -> web.Response:
    """A stranger gets it too, and is not sent to sign in for nothing."""
    with contextlib.suppress(Refusal):
        await _identify(ctx)
    return ctx.problem(404, "There is no page at this address. Check it for a slip, or for a part that was cut off.")


async def _static(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in assets():
        raise web.HTTPNotFound
    content, version = assets()[name]
    keep = "public, max-age=31536000, immutable" if request.query.get("v") == version else "no-cache"
    headers = HEADERS | {"Cache-Control": keep}
    return web.Response(body=content, content_type=mimetypes.guess_type(name)[0], headers=headers)


async def _answer(ctx: PageContext, page: Page, *, guarded: bool) -> web.Response:
    request = ctx.request
    is_form = guarded and request.method == "POST" and page is not signin.sign_out
    try:
        if guarded:
            await _identify(ctx, leaving=page is signin.sign_out)
        if any("\0" in part for part in request.match_info.values()):
            raise missing("page")
        if request.method in access.SAFE_METHODS:
            return await page(ctx)
        async with _form(ctx):
            if guarded:
                access.require_own_page(ctx.viewer, request, ctx.form.get("csrf", ""))
            return await page(ctx)
    except Refusal as error:
        response = await _refuse(ctx, error, is_form=is_form)
        response.headers.update(error.headers)
        return response
    except web.HTTPError as error:
        return ctx.problem(error.status, error.text or "")
    except Exception:
        log.exception("a page failed", path=request.path)
        if is_form:
            return unsent.answer(ctx, Outage(500, FAILED))
        return ctx.problem(500, "The page could not be made. The service's log has the cause.")


async def _refuse(ctx: PageContext, error: Refusal, *, is_form: bool) -> web.Response:
    request = ctx.request
    if is_form and (error.status != 404 or ctx.typed):
        if ctx.signed_in is None:  # So the form is still unread. A stranger's upload stays so.
            with contextlib.suppress(Refusal, web.HTTPError):
                ctx.form = await _plain_form(request)
        return unsent.answer(ctx, error)
    if error.status == 401:
        back = {"next": str(request.rel_url)} if request.method == "GET" and request.path != "/" else {}
        return ctx.redirect(str(URL("/sign-in").with_query(back)))
    return ctx.problem(error.status, str(error))


@contextlib.asynccontextmanager
async def _form(ctx: PageContext) -> AsyncIterator[None]:
    request = ctx.request
    if request.match_info.get("kind") == "upload":
        async with bodies.multipart(request, jobs.most_bytes(ctx)) as (ctx.form, ctx.file):
            yield
    else:
        ctx.form = await _plain_form(request)
        yield


async def _plain_form(request: web.Request) -> dict[str, str]:
    try:
        if request.content_type != "application/x-www-form-urlencoded":
            raise ValueError(request.content_type)
        posted = await request.clone(client_max_size=MOST_FORM_BYTES).post()
    except (ValueError, LookupError):
        raise Refusal(400, "That is not a form of this site.") from None
    return {name: str(value) for name, value in posted.items()}
