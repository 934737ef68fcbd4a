"""The answer to any form that was not carried out: it says so, and gives back what was typed."""

import contextlib

from aiohttp import web
from yarl import URL

from autodev.app.framework.endpoints import Outage, Refusal
from autodev.app.web.dashboard.context import PageContext
from autodev.app.web.dashboard.signin import local

# After these, the same form may yet be accepted.
WORTH_REPEATING = (400, 401, 403, 422, 429, 500, 502, 503, 507)


def _came_from(ctx: PageContext) -> str:
    with contextlib.suppress(ValueError):
        return local(ctx.form.get("back") or URL(ctx.request.headers.get("Referer", "")).raw_path_qs)
    return "/"


def answer(ctx: PageContext, refusal: Refusal) -> web.Response:
    said = str(refusal) if isinstance(refusal, Outage) else f"{refusal} Nothing was changed."
    back, sent_from = _came_from(ctx), ctx.request.headers.get("Sec-Fetch-Site")
    sign_in = str(URL("/sign-in").with_query(next=back)) if refusal.status == 401 else ""
    is_own = sent_from in (None, "same-origin")
    typed = ctx.typed if is_own else {}
    if sign_in and not typed:
        return ctx.redirect(sign_in, said, "bad")
    # A form from before a sign-in needs the new session's token, which no other site may have put beside its words.
    csrf = ctx.signed_in.csrf if ctx.signed_in and sent_from == "same-origin" else ctx.form.get("csrf", "")
    hidden = {name: value for name, value in ctx.form.items() if name not in typed} | {"csrf": csrf, "back": back}
    repeatable = is_own and refusal.status in WORTH_REPEATING and ctx.request.content_type != "multipart/form-data"
    values = {"said": said, "back": back, "sign_in": sign_in, "typed": typed, "hidden": hidden}
    return ctx.render(
        "unsent.html", refusal.status, repeatable=repeatable and bool(typed or refusal.status >= 500), **values
    )
