"""Keeps a table of Stripe subscriptions, and welcomes each new subscriber with one e-mail."""

import asyncio
import contextlib
import smtplib
import ssl
from collections import Counter
from datetime import UTC, datetime
from email import policy, utils
from email.message import EmailMessage
from typing import Any

import stripe
from pydantic import Field, HttpUrl, SecretStr

from autodev.app import Context, Event, Rejected, Request, Response, Router, Settings, escape

SECRET = "AUTODEV_STRIPE_WEBHOOK_SECRET"
ENDED = ("canceled", "incomplete_expired")


class Options(Settings):
    stripe_api_key: SecretStr
    stripe_api_url: HttpUrl = HttpUrl("https://api.stripe.com")
    stripe_repository: str = ""
    stripe_mail_from: str = Field(pattern=r"^[^\s@<>]+@[^\s@<>]+$")
    stripe_smtp_host: str
    stripe_smtp_port: int = Field(default=587, ge=1, le=65535)
    stripe_smtp_user: str = ""
    stripe_smtp_password: SecretStr = SecretStr("")


router = Router(settings=Options, needs=SECRET)


@router.source("stripe", secret=SECRET)
async def verify(ctx: Context, request: Request) -> Response:
    signature = request.headers.get("Stripe-Signature")
    try:
        stripe.WebhookSignature.verify_header(request.body, signature, request.secret, tolerance=300)
    except (stripe.SignatureVerificationError, TypeError):  # The second is for a signature that is not ASCII.
        # The library's own message can quote a part of the secret.
        raise Rejected(401, "The signature is missing, wrong or over five minutes old.") from None
    event = request.json()
    try:
        thing = event["data"]["object"]
        subscription = subscription_of(thing)
    except (TypeError, AttributeError):
        raise Rejected(400, "This is not a snapshot event.") from None
    if subscription is None:
        return Response()
    # An event is only a cue to look, so the customer's details in it need not be stored.
    cue = {"subscription": subscription, "billing_reason": thing.get("billing_reason")}
    return Response([Event(event["id"], event["type"], cue)])


def subscription_of(thing: dict[str, Any]) -> str | None:
    """The id of the subscription that a subscription, an invoice or a checkout session is about."""
    if thing["object"] == "subscription":
        return str(thing["id"])
    # Invoices of API versions before 2025-03-31 have it at the top, as checkout sessions do.
    holder = (thing.get("parent") or {}).get("subscription_details") or thing
    found = holder.get("subscription")
    return found if isinstance(found, str) else None


@router.on("stripe:*")
async def refresh(ctx: Context) -> None:
    """Events come in any order, and two can share a second. So the row is what Stripe says now."""
    subscription = ctx.payload["subscription"]
    # Handlers run side by side. The look that began last wins, however late another's answer comes.
    look = await ctx.storage.update(f"looks:{subscription}", lambda count: count + 1, default=0)
    row = await fetch(ctx.settings(Options), subscription) | {"look": look}
    await ctx.storage.update(f"subscription:{subscription}", lambda old: old if old and old["look"] > look else row)


async def fetch(options: Options, subscription: str) -> dict[str, Any]:
    url = str(options.stripe_api_url).rstrip("/")
    client = stripe.StripeClient(
        options.stripe_api_key.get_secret_value(), base_addresses={"api": url}, max_network_retries=0
    )
    found = (
        await asyncio.to_thread(client.v1.subscriptions.retrieve, subscription, {"expand": ["customer"]})
    ).to_dict()
    items = found["items"]["data"]
    return {
        "customer": found["customer"]["id"],
        "email": found["customer"].get("email"),
        "status": found["status"],
        "prices": [item["price"]["id"] for item in items],
        "period_end": min(item["current_period_end"] for item in items),
        "cancel_at": found["cancel_at"],
    }


@router.on("stripe:invoice.paid")
async def welcome(ctx: Context) -> None:
    """A handler of its own, so that the table stays right while the mail server is down."""
    if ctx.payload["billing_reason"] != "subscription_create":
        return
    options, subscription = ctx.settings(Options), ctx.payload["subscription"]
    row = await fetch(options, subscription)
    if row["status"] in ENDED or not row["email"]:
        return
    message = welcome_message(options.stripe_mail_from, row, ctx.now)
    # Up to here nothing is sent, so a failure is retried. After `once`, only a plain refusal is.
    with contextlib.closing(await asyncio.to_thread(open_envelope, options, row["email"])) as smtp:
        refusals = await ctx.storage.get(f"refusals:{subscription}", 0)
        if await ctx.once(f"welcome:{subscription}" + (f":{refusals}" if refusals else "")):
            try:
                expect_success(await asyncio.to_thread(smtp.data, message.as_bytes()))
            except OSError as error:
                if isinstance(error, smtplib.SMTPResponseException) and error.smtp_code >= 400:
                    await ctx.storage.put(f"refusals:{subscription}", refusals + 1)
                    raise  # The server says that it did not take it, so another try is safe.
                ctx.log.error("the welcome may not have been sent", subscription=subscription, cause=str(error))


def welcome_message(sender: str, row: dict[str, Any], now: datetime) -> EmailMessage:
    message = EmailMessage(policy.SMTP)
    message["From"], message["To"], message["Subject"] = sender, row["email"], "Welcome"
    message["Date"], message["Message-ID"] = now, utils.make_msgid(domain=sender.partition("@")[2])
    message.set_content(f"Thank you for subscribing. Your current period ends on {day(row['period_end'])}.")
    return message


def open_envelope(options: Options, recipient: str) -> smtplib.SMTP:
    """A connection on which the server has accepted the sender and the recipient, and awaits the text."""
    domain = options.stripe_mail_from.partition("@")[2]
    smtp = smtplib.SMTP(options.stripe_smtp_host, options.stripe_smtp_port, domain, timeout=30)
    try:
        if options.stripe_smtp_user:
            smtp.starttls(context=ssl.create_default_context())
            smtp.login(options.stripe_smtp_user, options.stripe_smtp_password.get_secret_value())
        smtp.ehlo_or_helo_if_needed()
        expect_success(smtp.mail(options.stripe_mail_from))
        expect_success(smtp.rcpt(recipient))
    except Exception:
        smtp.close()
        raise
    return smtp


def expect_success(reply: tuple[int, bytes]) -> None:
    if reply[0] not in (250, 251):
        raise smtplib.SMTPResponseException(*reply)


def day(timestamp: int) -> str:
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat()


@router.command("subscriptions [CUSTOMER]", role="maintain")
async def show(ctx: Context, customer: str) -> str:
    """Count the subscriptions by status, or list those of one Stripe customer."""
    if ctx.repository.lower() != ctx.settings(Options).stripe_repository.lower():
        return "Subscriptions are shown only in the repository that `AUTODEV_STRIPE_REPOSITORY` names."
    rows = await ctx.storage.items("subscription:")
    if customer:
        lines = [
            f"- `{key.partition(':')[2]}`: {row['status']}, period ends {day(row['period_end'])}"
            for key, row in rows.items()
            if row["customer"] == customer
        ]
    else:
        counts = Counter(row["status"] for row in rows.values())
        lines = [f"- {status}: {count}" for status, count in sorted(counts.items())]
    return escape("\n".join(lines)) or "There is no such subscription."
