"""Who gets in, for how long, and what a foreign page cannot do."""

import pytest
import sqlalchemy as sa

from autodev.app.store.schema import sessions
from autodev.app.web.dashboard.signin import local
from support.dashboard import enable_sign_in


@pytest.fixture
async def repo(harness):
    await enable_sign_in(harness)
    return harness.github.create_repository("shop")


async def is_in(person):
    return (await person.get("/tasks")).url.path == "/tasks"


async def test_a_writer_signs_in_comes_back_to_the_page_and_signs_out(harness, repo, visitor):
    harness.github.create_repository("closed").roles["maintainer"] = "triage"
    person = visitor()
    asked = await person.get("/tasks?state=failed")
    assert (asked.url.path, asked.url.query["next"]) == ("/sign-in", "/tasks?state=failed")
    page = await person.sign_in(start="/sign-in/github?next=/tasks%3Fstate%3Dfailed")
    assert (page.url.path_qs, "acme/shop" in page.says, "closed" in page.says) == ("/tasks?state=failed", True, False)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]

    [cookie] = person.client.cookie_jar
    stored = repr(await harness.service.database.read(lambda db: db.execute(sa.select(sessions)).all()))
    assert (cookie["httponly"], cookie["samesite"], cookie.value in stored, "ghu_" in stored) == (
        True,
        "Lax",
        False,
        False,
    )

    cookies = {cookie.key: cookie.value}
    await person.submit("/", "/sign-out")
    assert (await visitor().get("/api/tasks", cookies=cookies)).status == 401


async def test_nothing_changes_without_the_sessions_own_token(repo, visitor):
    person, other = visitor(), visitor()
    await person.sign_in()
    await other.sign_in()
    token, retry = await person.csrf(), "/api/tasks/none/retry"
    for data, headers in [
        ({}, {}),
        ({"csrf": await other.csrf()}, {}),
        ({"csrf": token}, {"Sec-Fetch-Site": "same-site"}),
    ]:
        assert (await person.send("POST", "/sign-out", data=data | {"a": "b"}, headers=headers)).status == 403
    assert (await person.send("POST", retry)).status == 403
    assert (await person.send("POST", retry, headers={"X-CSRF-Token": token})).status == 404
    assert await is_in(person)


async def test_another_sites_form_is_not_offered_for_sending_again(harness, repo, visitor):
    await (person := visitor()).sign_in()
    harness.github.down, form = True, {"repository": repo.full_name}
    for site, offered in (("same-origin", True), ("same-site", False)):
        page = await person.send("POST", "/resume", data=form, headers={"Sec-Fetch-Site": site})
        assert (page.status, "Send again" in page.says, repo.full_name in page.markup) == (503, offered, offered)


async def test_a_reader_a_refusal_and_a_link_from_another_browser_get_no_session(repo, visitor):
    repo.roles["reader"] = "read"
    person, victim = visitor(), visitor()
    assert "reader cannot write to any repository" in (await person.sign_in("reader")).says
    consent = str((await person.get("/sign-in/github")).url)
    assert "did not authorise" in (await person.send("POST", consent, data={"login": "maintainer"})).says
    granted = await person.send("POST", consent, data={"login": "maintainer", "authorize": "1"}, allow_redirects=False)
    await victim.get("/sign-in/github")
    assert "another browser" in (await victim.get(granted.headers["Location"])).says
    assert not await is_in(victim)
    assert not await is_in(person)


@pytest.mark.parametrize("loss", ["role", "authorisation", "time"])
async def test_access_ends_when_it_ends_on_github(harness, repo, visitor, loss):
    await (person := visitor()).sign_in()
    await enable_sign_in(harness)  # A session outlasts the process.
    harness.clock.advance(301)
    assert await is_in(person)
    if loss == "role":
        repo.roles["maintainer"] = "read"
    elif loss == "authorisation":
        harness.github.people.revoke("maintainer")
    harness.clock.advance(8 * 3600 if loss == "time" else 301)
    assert not await is_in(person)


async def test_while_github_is_down_nothing_is_shown_on_an_old_answer(harness, repo, visitor):
    await (person := visitor()).sign_in()
    csrf = await person.csrf()
    harness.github.down = True
    harness.clock.advance(61)
    assert [(await person.get(path)).status for path in ("/tasks", "/api/tasks")] == [503, 503]
    assert (await person.send("POST", "/sign-out", data={"csrf": csrf})).url.path == "/sign-in"
    assert "GitHub did not answer" in (await visitor().sign_in()).says


async def test_guessing_is_limited_and_a_new_admin_token_ends_its_sessions(harness, repo, visitor):
    admin, guesser = visitor(), visitor()
    await admin.sign_in(None)
    tries = [(await guesser.send("POST", "/sign-in", data={"token": f"guess{n}"})).status for n in range(5)]
    tries += [(await guesser.get("/api/tasks", headers={"Authorization": f"Bearer é{n}"})).status for n in range(6)]
    assert tries == [401] * 10 + [429]
    assert (await guesser.send("POST", "/sign-in", data={"token": "guess"})).headers["Retry-After"] == "60"
    assert await is_in(admin)
    harness.clock.advance(61)
    assert (await guesser.send("POST", "/sign-in", data={"token": "guess"})).status == 401
    await harness.start(AUTODEV_ADMIN_TOKEN="another-admin-token")
    assert not await is_in(admin)


@pytest.mark.parametrize("proxies", ["1", ""])
async def test_behind_a_proxy_a_guesser_is_told_from_everybody_else(harness, visitor, proxies):
    await harness.start(AUTODEV_PROXIES=proxies, AUTODEV_ADMIN_TOKEN="letmein")
    client = visitor()

    async def status(forwarded, token):
        return (
            await client.get("/api/tasks", headers={"X-Forwarded-For": forwarded, "Authorization": f"Bearer {token}"})
        ).status

    assert [await status(f"192.0.2.{n}, 2001:db8::{n}", "guess") for n in range(11)] == [401] * 10 + [429]
    assert [await status("198.51.100.1", token) for token in ("guess", "letmein")] == [401, 200]


async def test_a_stranger_at_the_same_address_locks_nobody_out(harness, repo, visitor):
    stranger, person, operator = visitor(), visitor(), visitor()
    for _ in range(11):
        await stranger.get("/sign-in/github/callback?state=guess&code=guess")
        guessed = await stranger.get("/api/tasks", headers={"Authorization": "Bearer guess"})
    assert guessed.status == 429
    token = {"Authorization": f"Bearer {harness.environ['AUTODEV_ADMIN_TOKEN']}"}
    assert [(await operator.get(path, headers=token)).status for path in ("/api/tasks", "/metrics")] == [200, 200]
    await operator.sign_in(None)
    await person.sign_in()
    assert [await is_in(each) for each in (operator, person, stranger)] == [True, True, False]


async def test_a_short_admin_token_works_but_cannot_be_guessed_past_the_limit(harness, visitor):
    await harness.start(AUTODEV_ADMIN_TOKEN="letmein")
    client, tokens = visitor(), ["letmein", *["guess"] * 10, "letmein"]
    answers = [(await client.get("/api/tasks", headers={"Authorization": f"Bearer {each}"})).status for each in tokens]
    assert answers == [200, *[401] * 10, 429]


async def test_on_its_own_port_behind_a_name_its_cookies_are_secure(harness, visitor):
    await harness.start(AUTODEV_DASHBOARD_PORT="0", AUTODEV_DASHBOARD_URL="https://autodev.example")
    person, form = visitor(), {"token": harness.environ["AUTODEV_ADMIN_TOKEN"]}
    entered = await person.send("POST", "/sign-in", data=form, allow_redirects=False)
    assert entered.cookies["__Host-autodev-session"]["secure"]
    assert "AUTODEV_CLIENT_ID" in await person.reads("/sign-in")
    assert (await person.get(f"{harness.server.url}/sign-in")).status == 404
    assert (await person.send("POST", "/webhooks/github")).status == 404


@pytest.mark.parametrize("path", ["//a.example", "/\\a.example", "https://a.example", "/\t/a.example", "/a\n", ""])
def test_signing_in_leads_to_no_other_site(path):
    assert local(path) == "/"
