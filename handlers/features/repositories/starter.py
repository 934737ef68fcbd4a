"""The pull request with a starting configuration. A repository gets one, whatever becomes of it."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import yaml

from autodev.agents.projects import Project
from autodev.agents.workspace.checkout import TreeChange
from autodev.agents.workspace.git import FILE
from autodev.app.core.errors import Refused
from autodev.app.framework.endpoints import ApiRequest, Fields, Refusal
from autodev.app.framework.repositories import Accepted, client_for, find_repository
from autodev.app.framework.service import Service
from autodev.app.github import text
from autodev.app.github.api import unless
from autodev.app.github.repository import Repository
from autodev.handlers.features.repositories.report import STARTER_BRANCH, find_starter, has_own_file, outdate
from autodev.handlers.pipeline.per_repository import note_dictation, repository_storage
from autodev.handlers.pipeline.starting import Authorisation, authorise_caller
from autodev.handlers.task.config.model import Config, EffectiveConfig
from autodev.handlers.task.decisions import format_message

PATH = ".github/autodev.yml"
SET = ("label", "draft", "risk_profile")
SUGGESTED = ("max_files", "max_diff_lines", "reviewers", "protected_paths", "instructions", "dry_run")
HEADING = """\
# AutoDev's settings for this repository. Every key is optional, and `autodev check-config` checks the file.
# A line that is commented out shows what holds without it. Remove its `# ` to change it.
"""
BODY = (
    "{person} asked for this on AutoDev's dashboard.\n\n"
    f"It adds `{PATH}` with the settings that hold now, so merging it changes nothing until you edit it. "
    "The commands for set-up and tests are commented out, so that they keep following the project's own files.\n\n"
    "If you close this, it is not offered again."
)


def _entry(key: str, value: Any, *, active: bool) -> Iterator[str]:
    yield f"\n# {Config.model_fields[key].description}\n"
    for line in yaml.safe_dump({key: value}, width=math.inf).splitlines():
        yield f"{line}\n" if active else f"# {line}\n"


def starting_file(effective: EffectiveConfig, project: Project) -> str:
    """A file that changes nothing, and shows what can be changed.

    What the owner's `.github` repository sets is left out. It may be private, and this file would override it.
    """
    config = effective.config.model_dump(mode="json", include={*SET, *SUGGESTED})
    values = {key: config[key] for key in SET}
    for root in project.packages[:1]:
        values |= {"setup": list(root.setup), "test_command": root.test_command}
    values |= {key: config[key] for key in SUGGESTED}
    own = (key for key in values if key not in effective.sources)
    return HEADING + "".join(line for key in own for line in _entry(key, values[key], active=key in SET))


async def open_configuration(request: ApiRequest[Fields]) -> Accepted:
    """Open a pull request with a starting .github/autodev.yml. If there ever was one, name that instead."""
    service = request.service
    repo = await client_for(service, await find_repository(service, request.viewer, request.id))
    allowed = await authorise_caller(request, repo)
    try:
        if starter := await find_starter(repo):
            message = f"The starting configuration was offered already, in #{starter.number}, which is {starter.state}."
            return Accepted(message=message, url=starter.url)
        number = await _open(service, repo, allowed)
    finally:
        outdate(service, repo.ref.id)
    url = f"{repo.hosts.web}/{repo.ref.name}/pull/{number}"
    return Accepted(message=f"Pull request #{number} has the starting configuration.", url=url)


async def _open(service: Service, repo: Repository, allowed: Authorisation) -> int:
    if await service.is_paused(repo.ref.id):
        raise Refusal(409, "The work is paused, so nothing is written to GitHub. Ask again once it is resumed.")
    base = (await repo.info()).default_branch
    title = text.plain(format_message("chore: configure AutoDev", allowed.effective.config.commit_format, None))
    # The commit is stored before the branch is made, so that a second try, or a second person, knows it for ours.
    storage, made = repository_storage(service, repo.ref), await _commit(repo, allowed.effective, base, title)
    await storage.update("starter", lambda earlier: [*earlier, made], [])
    if await repo.git.head(STARTER_BRANCH) is None:
        await note_dictation(service, repo.ref, STARTER_BRANCH, allowed.person)
        try:
            await repo.git.create_branch(STARTER_BRANCH, made)
        except Refused:
            if await repo.git.head(STARTER_BRANCH) is None:
                raise
    if await repo.git.head(STARTER_BRANCH) not in (None, *await storage.get("starter")):
        raise Refusal(409, f"Somebody else's work is on the branch `{STARTER_BRANCH}`. Rename or delete it first.")
    body = BODY.format(person=text.line(allowed.person))
    open_once = partial(repo.pulls.open_once, branch=STARTER_BRANCH, base=base, title=title, body=body, draft=False)
    with unless(422):  # Somebody was quicker, and their pull request is found below.
        return (await open_once()).number
    return (await open_once()).number


async def _commit(repo: Repository, effective: EffectiveConfig, base: str, message: str) -> str:
    config, paths = effective.config, await repo.paths()
    if has_own_file(paths):
        raise Refusal(409, f"{repo.ref.name} has a configuration already.")
    if not paths or (parent := await repo.git.head(base)) is None:
        raise Refusal(409, f"{repo.ref.name} has no file yet. Push its first commit.")
    content = starting_file(effective, (await config.projects(paths, repo.read))[0]).encode()
    tree = await repo.git.create_tree(await repo.git.tree_of(parent), [TreeChange(PATH, FILE, "new", content)])
    if config.signoff or (config.signoff is None and ".github/dco.yml" in paths):
        message += f"\n\nSigned-off-by: {await repo.bot_address()}"
    return await repo.git.create_commit(message, tree, [parent])
