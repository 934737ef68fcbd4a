"""What CI would give to the change under way, by the workflows and the configuration as they are now."""

from autodev.agents.workspace import Checkout
from autodev.app.framework.errors import ConfigError
from autodev.handlers.destinations.exposure.reach import Trees
from autodev.handlers.destinations.exposure.survey import files_in, survey
from autodev.handlers.destinations.exposure.triggers import Push
from autodev.handlers.pipeline.context import StepContext
from autodev.handlers.task.config.file import fetch_config
from autodev.handlers.task.data import Cursor
from autodev.handlers.task.exposure import Exposure, unaccepted


async def exposed(ctx: StepContext, cursor: Cursor, checkout: Checkout) -> list[Exposure]:
    """Less what `ci_secrets` accepts."""
    data, repository = ctx.data, ctx.task.subject.repository
    if not (repository and ctx.opens_pull):
        return []
    repo = ctx.service.github.repository(repository)
    base, [default] = await ctx.destination.base_tip(), await ctx.destination.fetch("HEAD")
    versions = (await checkout.snapshot(), cursor.merge or data.branch.base, base, default)
    files = {version: await files_in(checkout, version) for version in set(versions)}
    trees = Trees(*(files[version] for version in versions))
    # A commit that has only just arrived has no checks yet.
    found = await survey(repo, trees, Push(data.branch.name, data.branch.base_name), checked={base, data.branch.base})
    if not found:
        return []
    try:
        accepted = (await fetch_config(ctx.service, repo)).config.ci_secrets
    except ConfigError:  # The last list that could be read stands.
        accepted = data.config.ci_secrets
    data.config = data.config.model_copy(update={"ci_secrets": accepted})
    return unaccepted(found, accepted)
