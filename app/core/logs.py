"""JSON logs that never hold a secret."""

import contextlib
import json
import logging
import re
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import structlog

_SECRET_NAME = re.compile(r"(SECRET|TOKEN|PASSWORD|KEY|CREDENTIALS)$|BEARER_TOKEN")
_SECRET_SHAPES = (
    r"gh[pousr]_[\w.-]{8,}",
    r"github_pat_\w+",
    r"sk-ant-[\w-]+",
    r"eyJ[\w-]{8,}\.[\w-]+\.[\w-]+",
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?",
    r"(?<=://)[^/\s:@]+:[^/\s@]+(?=@)",
)

# What plugins have declared secret. The log belongs to the process, so this does too.
_DECLARED: list[str] = []
# A shorter value is no secret, and would blank out ordinary words.
SHORTEST = 6


def keep_secret(*values: str) -> None:
    _DECLARED[:] = sorted({*_DECLARED, *(v.strip() for v in values if len(v.strip()) >= SHORTEST)}, key=len)[::-1]


class Redactor:
    """Removes the environment's secrets from text, and whatever has the shape of a credential."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        values = {value.strip() for name, value in environ.items() if _SECRET_NAME.search(name)}
        known = sorted((value for value in values if len(value) >= SHORTEST), key=len, reverse=True)
        self._secrets = re.compile("|".join([*map(re.escape, known), *_SECRET_SHAPES]))

    def __call__(self, text: str) -> str:
        for secret in _DECLARED:
            text = text.replace(secret, "[redacted]")
        return self._secrets.sub("[redacted]", text)

    def including(self, variables: Mapping[str, str]) -> "Redactor":
        """One that also removes the secrets among these variables."""
        return Redactor({**self._environ, **variables})

    def within(self, value: Any) -> Any:
        if isinstance(value, str):
            return self(value)
        if isinstance(value, Mapping):
            return {str(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return value if value is None or isinstance(value, int | float) else self(str(value))


def configure_logging(level: str, redact: Redactor, *, plugins: str = "notset") -> None:
    """Send every log line, the libraries' too, to standard error as one JSON object."""
    stamps: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]

    def render(_logger: object, _method: str, line: Mapping[str, Any]) -> str:
        return json.dumps(redact.within(line))

    def write(logger: object, method: str, line: Mapping[str, Any]) -> NoReturn:
        """Print our own lines directly. Passing them to `logging` would double their cost for each webhook."""
        with contextlib.suppress(OSError):  # A full disk under the log must not fail the work.
            sys.stderr.write(f"{render(logger, method, line)}\n")
        raise structlog.DropEvent

    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamps, write], logger_factory=structlog.stdlib.LoggerFactory()
    )
    handler = logging.StreamHandler(sys.stderr)
    bare = structlog.stdlib.ProcessorFormatter.remove_processors_meta
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(foreign_pre_chain=stamps, processors=[bare, render]))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("autodev").setLevel(level.upper())
    logging.getLogger("autodev.plugin").setLevel(plugins.upper())


def logger(name: str) -> structlog.stdlib.BoundLogger:
    return structlog.stdlib.get_logger(name)
