"""A repository's effective configuration, read from its default branch."""

import re

from autodev.app.core.errors import Refused
from autodev.app.github.repository import Repository
from autodev.handlers.task.config.file import ConfigError, parse_config
from autodev.handlers.task.config.model import Effective, Layer, combine
from autodev.handlers.task.settings import BotSettings

FILE_NAME = re.compile(r"\.github/autodev\.ya?ml", re.IGNORECASE)


async def fetch_config(repo: Repository, operator: BotSettings) -> Effective:
    layers = [await _layer(repo, organisation=True), await _layer(repo, organisation=False)]
    return combine([layer for layer in layers if layer], operator)


async def _layer(repo: Repository, *, organisation: bool) -> Layer | None:
    paths = [path for path in await repo.names_in(".github", organisation=organisation) if FILE_NAME.fullmatch(path)]
    if not paths:
        return None
    source = f"{repo.owner}/.github:{paths[0]}" if organisation else paths[0]
    if len(paths) > 1:
        raise ConfigError(source, [(1, f"{paths[1]} exists as well; keep one")])
    try:
        return parse_config(await repo.read(paths[0], organisation=organisation) or b"", source)
    except Refused as refusal:
        if refusal.status != 413:
            raise
        raise ConfigError(source, [(1, "the file is too large")]) from refusal
