"""Render the prompts, which are the Jinja2 files in this folder. Untrusted text enters them through `fence`."""

import functools
import hashlib
import re
from pathlib import Path

import jinja2


def render(name: str, /, **values: object) -> str:
    return encodable(_environment().get_template(name).render(values).strip())


def render_text(template: str, /, **values: object) -> str:
    return encodable(_environment().from_string(template).render(values).strip())


def fence(text: str, label: str, limit: int | None = 30_000) -> str:
    """Wrap text in a tag that it cannot close, since the tag's name depends on the text's own hash.

    What a person wrote has no `limit`: it is bounded where it comes in, and there they can be told.
    """
    text = encodable(text)
    if limit and len(text) > limit:
        half = limit // 2
        text = f"{text[:half]}\n[{len(text) - 2 * half} characters are left out here.]\n{text[-half:]}"
    tag = f"data-{label}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return f"<{tag}>\n{text.rstrip()}\n</{tag}>"


def encodable(text: str) -> str:
    """Replace what can be neither sent nor stored: lone surrogates, from file names or JSON, and NUL."""
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["fence"] = fence
    return environment
