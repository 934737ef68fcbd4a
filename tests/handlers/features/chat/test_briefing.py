"""The daily briefing, in chat, by e-mail and on the command line."""

import asyncio
import email
import email.policy
import functools
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from typer.testing import CliRunner

from autodev.app.core.errors import Refused
from autodev.app.core.scope import Scope
from autodev.app.core.task import ERROR, Reason
from autodev.app.framework.outbound import Unreachable
from autodev.app.framework.service import Service
from autodev.app.store import schema
from autodev.handlers.cli import commands
from autodev.handlers.features.chat import mail
from autodev.handlers.features.chat.briefing import compose
from autodev.handlers.features.chat.messages import message
from autodev.handlers.features.chat.settings import ChatSettings
from autodev.handlers.views import reasons
from support.features import NO_CHALLENGE

ZONE = "Asia/Kolkata"


class Mailbox:
    def __init__(self):
        self.letters, self.refusals, self.logins = [], [], []

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop()
        self.letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def admit(self, server, session, envelope, mechanism, credentials):
        self.logins.append(tuple(credentials))
        return AuthResult(success=True)


@pytest.fixture
async def smtp(tmp_path):
    """It offers STARTTLS, and TLS from the first byte at `tls_address`, with a certificate that nothing trusts yet."""
    key, name, now = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=stand-in"), datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, None)
    )
    pem, file = serialization.Encoding.PEM, tmp_path / "smtp.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + private)
    tls, box = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Mailbox()
    tls.load_cert_chain(file)
    serve = asyncio.get_running_loop().create_server
    session = functools.partial(SMTP, box, hostname="stand-in", authenticator=box.admit)
    servers = [
        await serve(lambda: session(tls_context=tls), "127.0.0.1", 0),
        await serve(lambda: session(auth_require_tls=False), "127.0.0.1", 0, ssl=tls),
    ]
    address, tls_address = (f"127.0.0.1:{server.sockets[0].getsockname()[1]}" for server in servers)
    yield SimpleNamespace(box=box, address=address, tls_address=tls_address, certificate=file)
    for server in servers:
        server.close()


def by_mail(url):
    return {"AUTODEV_BRIEFING_SMTP_URL": url, "AUTODEV_BRIEFING_FROM": "autodev@example.com"}


async def briefing_in_an_hour(world, smtp):
    due = datetime.fromtimestamp(world.clock.now() + 3600, ZoneInfo(ZONE))
    when = {"AUTODEV_TIME_ZONE": ZONE, "AUTODEV_BRIEFING_AT": f"{due:%H:%M}"}
    await world.restart(
        **when, **by_mail(f"smtp+plain://{smtp.address}"), AUTODEV_BRIEFING_TO="team@example.com,slack:C21"
    )
    return due


@pytest.mark.no_test_command
async def test_the_briefing_tells_the_day_once_at_the_operators_time(slack, smtp, world):
    repo = world.repository(config="approval: plan\n" + NO_CHALLENGE)
    merged, waiting = world.labelled(repo, title="Merged one"), world.labelled(repo, title="Waiting one")
    await world.settle()
    await world.command(merged, "/autodev approve")
    await world.until(merged, "WAITING_HUMAN_REVIEW")
    repo.pulls[-1].merge()
    other = world.repository("other", config=NO_CHALLENGE)
    for _ in range(2):
        _, pull = await world.drafted(other)
        pull.close()
    broken = world.labelled(world.repository("broken", config="approval: plan"), title="Broken one")
    await world.settle()
    await world.harness.service.tasks.end(await world.task(broken), "FAILED", Reason(ERROR, "The disk was full."))
    finding = {"kind": "qa", "title": "It miscounts", "summary": "Major.", "number": None, "url": None}
    await world.harness.service.announce("finding", "1", finding, (await world.task(waiting)).subject.repository)

    due = await briefing_in_an_hour(world, smtp)
    await world.wait(3300)
    slack.sent.clear()
    await world.wait(300)
    await world.wait(600)

    [letter], [posted] = smtp.box.letters, slack.sent
    assert letter["Subject"] == f"AutoDev briefing, {due:%A} {due.day} {due:%B}"
    whole = letter.get_content().replace("\r\n", "\n")
    spent = sum(await world.harness.service.database.read(lambda db: list(db.scalars(sa.select(schema.ledger.c.usd)))))
    for expected in (
        "Merged (1)",
        "Merged one",
        "Waiting one: to approve (plan)",
        "Broken one",
        f"Spend: ${spent:.2f}",
        "of $500.00 is left this month",
        "25% (1 merged, 2 closed unmerged, 1 failed)",
        "acme/other: see the dashboard",
        "plan approved by maintainer",
        "risk 1, complexity 1",
        "qa: in acme/project",
    ):
        assert expected in whole
    assert "100% (1 merged" in posted.text and "today in acme/project" in posted.text
    own = "".join(page.text for page in await slack.say("briefing"))
    for quoted in ("The disk was full.", "It miscounts", f"acme/other: {reasons.PULL_CLOSED.text}"):
        assert quoted in own and quoted not in whole + posted.text
    assert not any(word in posted.text for word in ("acme/other", "Broken", "this month"))

    await world.wait(86400)
    assert "Merged: none" in smtp.box.letters[1].get_content() and "25% (" in smtp.box.letters[1].get_content()


@pytest.mark.faults
async def test_a_letter_that_is_put_off_outlasts_a_restart_and_the_channel_hears_once(slack, smtp, world):
    world.repository()
    await briefing_in_an_hour(world, smtp)
    smtp.box.refusals = ["451 Later"]
    await world.wait(3600)
    assert (len(smtp.box.letters), len(slack.sent)) == (0, 1)
    await world.restart()
    await world.wait(600)
    assert (len(smtp.box.letters), len(slack.sent)) == (1, 1)


async def test_a_busy_day_makes_no_more_lines_or_queries(world, monkeypatch):
    issue = world.labelled(config="approval: plan", title="long " * 50)
    await world.until(issue, "PAUSED")
    service, reads = world.harness.service, []
    read = service.database.read
    monkeypatch.setattr(service.database, "read", lambda *q, **k: reads.append(asyncio.current_task()) or read(*q, **k))

    async def briefed(copies):
        def copy(db):
            row = db.execute(schema.tasks.select()).first()._asdict() | {"reason": "why " * 500}
            for state in ("PAUSED", "FAILED"):
                names = [f"{state}:{copies}:{n}" for n in range(copies)]
                db.execute(schema.tasks.insert(), [row | {"id": n, "subject": n, "state": state} for n in names])

        await service.database.write(copy)
        reads.clear()
        written = (await compose(Service(service), Scope(), datetime.fromtimestamp(world.clock.now(), UTC))).text
        return written, reads.count(asyncio.current_task())  # The dispatcher reads too.

    (few, queries), (many, more_queries) = await briefed(10), await briefed(1000)
    assert "Failed (1010)" in many and "and 1005 more" in many
    assert 0 < queries < 15
    assert (many.count("\n"), more_queries) == (few.count("\n"), queries)


@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_mail_goes_over_verified_tls_and_a_refusal_is_told_from_a_delay(smtp, monkeypatch, scheme):
    address = smtp.tls_address if scheme == "smtps" else smtp.address
    settings = ChatSettings.load(by_mail(f"{scheme}://me%40example.com:p%2Fss@{address}"))

    async def send():
        await mail.send(settings, "team@example.com", message("Subject\nÜber\n.\nall"), datetime.now(UTC), "mark")

    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        await send()
    assert smtp.box.logins == []
    monkeypatch.setenv("SSL_CERT_FILE", str(smtp.certificate))
    smtp.box.refusals = ["550 Never"]
    with pytest.raises(Refused, match="Never"):
        await send()
    await send()
    assert smtp.box.letters[0].get_content().split() == ["Über", ".", "all"]
    assert smtp.box.logins[0] == (b"me@example.com", b"p/ss")


async def test_the_command_line_prints_it(world, database_url):
    await world.until(world.labelled(config="approval: plan"), "PAUSED")
    result = await asyncio.to_thread(CliRunner().invoke, commands, ["briefing"], env=world.harness.environ)
    assert "Fix the greeting: to approve (plan)" in result.stdout, result.exception
