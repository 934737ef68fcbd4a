"""Recognise credentials by their published formats. Guessing by entropy would raise too many false alarms."""

import re
from collections.abc import Iterator

_FORMATS = {
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60})",
    "a GitLab token": r"\bglpat-[\w-]{20}",
    "an Anthropic API key": r"\bsk-ant-[a-z]+\d\d-[\w-]{40}",
    "an OpenAI API key": r"\bsk-(?:(?:proj|svcacct|admin)-[\w-]{60}|[A-Za-z0-9]{20}T3BlbkFJ)",
    "an AWS access key": r"\b(?:AKIA|ASIA)[A-Z2-7]{16}\b",
    "a Google API key": r"\bAIza[\w-]{35}(?![\w-])",
    "an Azure storage key": r"AccountKey=[A-Za-z0-9+/]{86}==",
    "a Slack token": r"\bxox[abprs]-\d{8,14}-[A-Za-z0-9-]{20}",
    "a Slack webhook": r"hooks\.slack\.com/services/T\w{8,12}/B\w{8,12}/\w{24}",
    "a Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{24}",
    "a SendGrid key": r"\bSG\.[\w-]{22}\.[\w-]{43}",
    "an npm token": r"\bnpm_[A-Za-z0-9]{36}",
    "a PyPI token": r"\bpypi-AgE[\w-]{50}",
    "a Hugging Face token": r"\bhf_[A-Za-z]{34}\b",
    # The body is required: code that handles keys mentions the first line.
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{60}",
}
_PLACEHOLDER = r"(?i)example|x{8}|0{12}"
_URL = r"://(?P<user>[^\s/:@\"']{0,100}):(?P<password>[^\s/@\"']{6,200})@(?P<host>[\w.-]+)"
_PLACEHOLDER_PASSWORD = r"(?i)[${}<>\[\]*]|%\(|^%\w+%$|pass|secret|token|changeme|example|dummy|redacted|xxx"
_PLACEHOLDER_HOST = r"(?i)^[^.]*$|^127\.|(?:^|\.)(?:example(?:\.\w+)?|test|invalid|localhost)$"


def find_credentials(text: str) -> Iterator[tuple[str, int]]:
    """The kind and the offset of the first credential of each kind. The secret itself never leaves this function."""
    for kind, pattern in _FORMATS.items():
        if found := next((m for m in re.finditer(pattern, text) if not re.search(_PLACEHOLDER, m[0])), None):
            yield kind, found.start()
    if found := next(filter(_has_real_password, re.finditer(_URL, text)), None):
        yield "a URL with a password", found.start()


def _has_real_password(url: re.Match[str]) -> bool:
    return not (
        url["password"] == url["user"]
        or re.search(_PLACEHOLDER_PASSWORD, url["password"])
        or re.search(_PLACEHOLDER_HOST, url["host"])
    )
