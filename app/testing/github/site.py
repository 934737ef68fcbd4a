"""What GitHub serves outside its API: git, signed downloads, and the form that registers an App."""

import asyncio
import base64
import html
import json
import re
import secrets
from urllib.parse import urlencode, urlsplit

from aiohttp import web

from autodev.app.testing.github import git
from autodev.app.testing.github.faults import HOUR, MINUTE
from autodev.app.testing.github.host import allows
from autodev.app.testing.github.refusals import Json, Refusal
from autodev.app.testing.github.repository import Repository, World

IMAGE = re.compile(r"""!\[[^\]]*\]\(([^)\s]+)[^)]*\)|<img\b[^>]*?\bsrc=["']([^"']+)["'][^>]*>""")
MANIFEST_KEYS = {
    *("url", "name", "description", "hook_attributes", "redirect_url", "callback_urls", "setup_url", "public"),
    *("default_events", "default_permissions", "request_oauth_on_install", "setup_on_update"),
}


class Site:
    def __init__(self, github: World) -> None:
        self.manifest_codes: dict[str, tuple[float, Json]] = {}
        self._github = github
        self._downloads: dict[str, tuple[float, bytes, str]] = {}
        self._capabilities: bytes | None = None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/storage/{name}", self._download),
            web.post("/settings/apps/new", self._register),
            web.post("/organizations/{organization}/settings/apps/new", self._register),
            web.get("/{owner}/{repo}/info/refs", self._advertise),
            web.post("/{owner}/{repo}/git-upload-pack", self._upload),
        ]

    def sign(self, origin: str, name: str, data: bytes, content_type: str, seconds: float) -> str:
        signature = secrets.token_urlsafe()
        self._downloads[signature] = (self._github.clock.now() + seconds, data, content_type)
        return f"{origin}/storage/{name}?jwt={signature}"

    def body_html(self, markdown: str) -> str:
        """Paragraphs and images only. An attachment gets a signed address, and any other image a proxy's."""
        pieces = IMAGE.split(re.sub(r"<!--.*?-->", "", markdown, flags=re.DOTALL).strip())
        shown = [self._image(piece) if index % 3 else html.escape(piece) for index, piece in enumerate(pieces) if piece]
        return "<p>" + "".join(shown).replace("\n\n", "</p>\n<p>") + "</p>"

    def _image(self, url: str) -> str:
        key = url.removeprefix(f"{self._github.url}/user-attachments/assets/")
        if key not in self._github.attachments:
            return f'<img src="{self._github.url}/camo/{url.encode().hex()}" data-canonical-src="{html.escape(url)}">'
        data, content_type = self._github.attachments[key]
        source = self.sign(self._github.url, f"{key}.{content_type.partition('/')[2]}", data, content_type, 5 * MINUTE)
        return f'<a target="_blank" href="{source}"><img src="{source}" style="max-width: 100%;"></a>'

    async def _download(self, request: web.Request) -> web.Response:
        expires_at, data, content_type = self._downloads.get(request.query.get("jwt", ""), (0, b"", ""))
        if self._github.clock.now() >= expires_at:
            raise web.HTTPForbidden(text="The link has expired.")
        if "Authorization" in request.headers:
            raise web.HTTPBadRequest(text="A signed link takes no other credential.")
        return web.Response(body=data, content_type=content_type)

    async def _register(self, request: web.Request) -> web.Response:
        """The person is taken to press "Create GitHub App" at once."""
        try:
            manifest = json.loads(str((await request.post())["manifest"]))
        except (KeyError, ValueError):
            manifest = None
        if problem := _manifest_problem(manifest):
            raise web.HTTPUnprocessableEntity(text=f"Invalid GitHub App configuration: {problem}")
        code = secrets.token_hex(20)
        self._github.manifest = manifest
        self.manifest_codes[code] = (self._github.clock.now() + HOUR, manifest)
        query = {"code": code} | ({"state": request.query["state"]} if "state" in request.query else {})
        target = manifest.get("redirect_url", f"{self._github.url}/settings/apps")
        raise web.HTTPFound(f"{target}{'&' if '?' in target else '?'}{urlencode(query)}")

    async def _advertise(self, request: web.Request) -> web.Response:
        repo = self._readable(request)
        if request.query.get("service") != "git-upload-pack":
            raise web.HTTPForbidden(text="The stand-in takes no pushes. Use the Git Data API.")
        if request.headers.get("Git-Protocol") == "version=2":
            # In version 2 this answer lists no refs, so one process serves for all.
            body = self._capabilities = self._capabilities or await _upload_pack(request, repo, "--advertise-refs")
        else:
            body = b"001e# service=git-upload-pack\n0000" + await _upload_pack(request, repo, "--advertise-refs")
        return web.Response(body=body, content_type="application/x-git-upload-pack-advertisement")

    async def _upload(self, request: web.Request) -> web.Response:
        body = await _upload_pack(request, self._readable(request))
        return web.Response(body=body, content_type="application/x-git-upload-pack-result")

    def _readable(self, request: web.Request) -> Repository:
        if self._github.down:
            raise web.HTTPServiceUnavailable
        name = "{owner}/{repo}".format_map(request.match_info).removesuffix(".git")
        repo = self._github.find_repository(name)
        if repo and repo.full_name.lower() != name.lower():
            moved = web.HTTPMovedPermanently if request.method == "GET" else web.HTTPTemporaryRedirect
            raise moved(f"{repo.clone_url}/{request.raw_path.split('/', 3)[3]}")
        if repo and not repo.private and "Authorization" not in request.headers:
            return repo
        try:
            token = self._github.token(_password(request))
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'}
            denied = web.HTTPUnauthorized if refusal.status == 401 else web.HTTPForbidden
            raise denied(text=refusal.body["message"], headers=challenge) from None
        if not repo or (repo.private and not token.covers(repo)):
            raise web.HTTPNotFound(text="Repository not found.")
        if repo.private and not allows(token.permissions, "contents", "read"):
            raise web.HTTPForbidden(text="Write access to repository not granted.")
        return repo


def _password(request: web.Request) -> str:
    scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
    try:
        login, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return ""
    return password if (scheme.lower(), login) == ("basic", "x-access-token") else ""


async def _upload_pack(request: web.Request, repo: Repository, *options: str) -> bytes:
    wanted = await request.read()
    process = await asyncio.create_subprocess_exec(
        *("git", "upload-pack", "--stateless-rpc", *options, str(repo.git.folder)),
        env=git.environment() | {"GIT_PROTOCOL": request.headers.get("Git-Protocol", "")},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    return (await process.communicate(wanted))[0]


def _manifest_problem(manifest: object) -> str | None:
    if not isinstance(manifest, dict) or not manifest.get("url"):
        return '"url" wasn\'t supplied.'
    if unknown := sorted(manifest.keys() - MANIFEST_KEYS):
        return f"{unknown} are not permitted keys."
    if {"installation", "installation_repositories"} & set(manifest.get("default_events", ())):
        return "Default events unsupported: installation"
    hook = manifest.get("hook_attributes")
    if (hook is not None or manifest.get("default_events")) and not (hook or {}).get("url"):
        return "Hook url cannot be blank"
    if hook and urlsplit(hook["url"]).hostname in ("localhost", "127.0.0.1", "::1"):
        return "Hook url is not supported because it isn't reachable over the public Internet"
    return None
