"""E-mail by SMTP, in plain text."""

import asyncio
import contextlib
import smtplib
import ssl
from datetime import datetime
from email.message import EmailMessage
from urllib.parse import unquote, urlsplit

from autodev.app.core.errors import Refused
from autodev.app.framework.outbound import Uncertain, Unreachable
from autodev.handlers.features.chat.messages import ChatMessage
from autodev.handlers.features.chat.settings import ChatSettings

SECONDS = 20


async def send(settings: ChatSettings, recipient: str, written: ChatMessage, now: datetime, mark: str) -> None:
    """Send a message, with its first line as the subject. It raises as `Api.call` does. `mark` is its Message-ID."""
    assert settings.briefing_smtp_url and settings.briefing_from
    email = EmailMessage()
    email["Subject"], _, body = written.text.partition("\n")
    email["From"], email["To"], email["Date"] = settings.briefing_from, recipient, now
    domain = settings.briefing_from.partition("@")[2]
    email["Message-ID"] = f"<{mark}@{domain}>"
    email["Auto-Submitted"] = "auto-generated"
    email.set_content(body, cte="quoted-printable")
    await asyncio.to_thread(_deliver, settings.briefing_smtp_url.get_secret_value(), email)


def _deliver(url: str, email: EmailMessage) -> None:
    with contextlib.ExitStack() as stack:
        try:
            smtp = _connect(url, stack)
        except OSError as error:
            raise Unreachable(f"The SMTP server cannot be used: {error!r}") from None
        try:
            smtp.send_message(email)
        except smtplib.SMTPRecipientsRefused as refusal:
            raise _not_taken(*next(iter(refusal.recipients.values()))) from None
        except smtplib.SMTPResponseException as refusal:
            raise _not_taken(refusal.smtp_code, refusal.smtp_error) from None
        except OSError as error:
            raise Uncertain(f"The SMTP server broke off: {error!r}") from None
        with contextlib.suppress(OSError):
            smtp.quit()


def _not_taken(code: int, answer: bytes | str) -> Exception:
    said = f"The SMTP server answered {code}: {answer!r}"
    return Unreachable(said) if 400 <= code < 500 else Refused(code, said)


def _connect(url: str, stack: contextlib.ExitStack) -> smtplib.SMTP:
    parts, tls = urlsplit(url), ssl.create_default_context()
    host, port = parts.hostname or "", parts.port or {"smtp": 587, "smtps": 465}.get(parts.scheme, 25)
    if parts.scheme == "smtps":
        smtp: smtplib.SMTP = smtplib.SMTP_SSL(host, port, timeout=SECONDS, context=tls)
    else:
        smtp = smtplib.SMTP(host, port, timeout=SECONDS)
    stack.callback(smtp.close)
    if parts.scheme == "smtp":
        smtp.starttls(context=tls)
    if parts.username:
        smtp.login(unquote(parts.username), unquote(parts.password or ""))
    return smtp
