"""A stand-in for Stripe, and a real mail server, both on loopback."""

import asyncio
import email
import ipaddress
import itertools
import json
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import stripe
from aiohttp import web
from aiohttp.test_utils import TestServer
from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

KEY, SECRET = "rk_test_stand_in", "whsec_stand_in"


class Stripe:
    def __init__(self, autodev):
        self.autodev = autodev
        self.subscriptions = {}
        self.fetches = 0
        self.down = False
        # Awaited between reading a subscription and answering with it.
        self.on_the_way = lambda: asyncio.sleep(0)
        self._ids = itertools.count()

    def change(self, name, status, *, price="price_basic", period_end=1_900_000_000, kind="updated"):
        """Changes the subscription, and returns the event about it, which is not sent yet."""
        item = {"object": "subscription_item", "price": {"id": price}, "current_period_end": period_end}
        self.subscriptions[name] = {
            "id": name,
            "object": "subscription",
            "customer": f"cus_{name}",
            "status": status,
            "cancel_at": None,
            "items": {"object": "list", "data": [item]},
        }
        return self.event(f"customer.subscription.{kind}", self.subscriptions[name])

    def invoice(self, name, kind="paid", reason="subscription_create"):
        parent = {"type": "subscription_details", "subscription_details": {"subscription": name}} if name else None
        return self.event(f"invoice.{kind}", {"object": "invoice", "billing_reason": reason, "parent": parent})

    def event(self, kind, thing):
        # All in one second, so that `created` cannot order them.
        fields = {"id": f"evt_{next(self._ids)}", "object": "event", "created": 1_800_000_000, "type": kind}
        return json.dumps(fields | {"data": {"object": thing}})

    def sign(self, body, *, secret=SECRET, age=0):
        return stripe.WebhookSignature.generate_signature_header(body, secret, int(datetime.now().timestamp()) - age)

    async def send(self, body, signature=None):
        headers = {"Stripe-Signature": self.sign(body) if signature is None else signature}
        return (await self.autodev.request("stripe", body.encode(), headers=headers))[0]

    async def retrieve(self, request):
        self.fetches += 1
        found = self.subscriptions.get(request.match_info["id"])
        status = 503 if self.down else 401 if request.headers["Authorization"] != f"Bearer {KEY}" else 200
        if status != 200 or found is None:
            return web.json_response({"error": {"message": "No."}}, status=status if found else 404)
        if request.query.get("expand[0]") == "customer":
            customer = {"id": found["customer"], "object": "customer", "email": f"{found['id']}@example.com"}
            found = found | {"customer": customer}
        await self.on_the_way()
        return web.json_response(found)


class Mailbox:
    def __init__(self):
        self.messages = []
        self.busy = False
        self.hangs_up = False
        self.greylists = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.busy:
            return "451 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.greylists:
            return "451 Greylisted"
        message = email.message_from_bytes(envelope.content)
        assert envelope.rcpt_tos == [message["To"]]
        self.messages.append(message)
        if self.hangs_up:
            server.transport.abort()
        return "250 OK"


def certificate(path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=mail")
    now, day = datetime.now(UTC), timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    made = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + made.sign(key, hashes.SHA256()).public_bytes(pem))
    return path


@pytest.fixture
async def mail(tmp_path, monkeypatch):
    """It demands STARTTLS and a password."""
    mailbox, tls = Mailbox(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem := certificate(tmp_path / "mail.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))

    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=tuple(given) == (b"shop", b"mail password"), handled=False)

    strict = {"tls_context": tls, "require_starttls": True, "auth_required": True, "authenticator": check}
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: SMTP(mailbox, hostname="mail", **strict), "127.0.0.1", 0)
    mailbox.port = server.sockets[0].getsockname()[1]
    yield mailbox
    server.close()


@pytest.fixture
async def shop(autodev, mail):
    """The stand-in for Stripe, with the plugin running."""
    fake, app = Stripe(autodev), web.Application()
    app.router.add_get("/v1/subscriptions/{id}", fake.retrieve)
    async with TestServer(app) as server:
        await autodev.start(
            "subscriptions",
            AUTODEV_STRIPE_WEBHOOK_SECRET=SECRET,
            AUTODEV_STRIPE_API_KEY=KEY,
            AUTODEV_STRIPE_API_URL=str(server.make_url("")),
            AUTODEV_STRIPE_REPOSITORY="acme/billing",
            AUTODEV_STRIPE_MAIL_FROM="shop@example.com",
            AUTODEV_STRIPE_SMTP_HOST="127.0.0.1",
            AUTODEV_STRIPE_SMTP_PORT=str(mail.port),
            AUTODEV_STRIPE_SMTP_USER="shop",
            AUTODEV_STRIPE_SMTP_PASSWORD="mail password",
        )
        yield fake
