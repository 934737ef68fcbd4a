"""A person at the dashboard, with a client that keeps cookies and submits the page's own forms."""

import html
import re

import aiohttp


async def enable_sign_in(harness, **settings):
    github = harness.github
    await harness.start(
        AUTODEV_CLIENT_ID=github.client_id, AUTODEV_CLIENT_SECRET=github.people.client_secret, **settings
    )
    github.people.callback_urls.append(f"{harness.server.dashboard_url}/sign-in/github/callback")


def redeliver_before_answering(github):
    """A check of the set-up waits for a repeated delivery, which takes no time on the test's clock."""

    async def deliver(exchange):
        if exchange.path.endswith("/attempts"):
            await github.idle()

    github.after.append(deliver)


def said(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


class Visitor:
    def __init__(self, harness):
        self.harness = harness
        self.client = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))

    async def send(self, method, path, **options):
        url = path if path.startswith("http") else self.harness.server.dashboard_url + path
        response = await self.client.request(method, url, **options)
        response.markup = (await response.read()).decode(errors="replace")
        response.says = said(response.markup)
        return response

    async def get(self, path, **options):
        return await self.send("GET", path, **options)

    async def reads(self, path):
        response = await self.get(path)
        assert (response.status, response.history) == (200, ()), response.says
        return response.says

    async def found(self, query):
        return re.findall(r'id="task-(\w+)"', (await self.get(f"/tasks?{query}")).markup)

    async def sign_in(self, login="maintainer", start="/sign-in/github"):
        if login is None:
            return await self.send("POST", "/sign-in", data={"token": self.harness.environ["AUTODEV_ADMIN_TOKEN"]})
        consent = await self.get(start)
        return await self.send("POST", str(consent.url), data={"login": login, "authorize": "1"})

    async def hidden_fields(self, path, action):
        form = re.search(rf'action="{re.escape(action)}".*?</form>', (await self.get(path)).markup, re.DOTALL)
        assert form, f"{path} has no form for {action}"
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form[0]))

    async def submit(self, path, action, **fields):
        return await self.send("POST", action, data=await self.hidden_fields(path, action) | fields)

    async def csrf(self):
        return (await self.hidden_fields("/tasks", "/sign-out"))["csrf"]
