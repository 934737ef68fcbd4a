"""What CI would give to the change under way, by the workflows and the configuration as they are now."""

from autodev.agents.workspace import Checkout
from autodev.handlers.config.fetch import fetch_config
from autodev.handlers.config.file import ConfigError
from autodev.handlers.exposure import Exposure, unaccepted
from autodev.handlers.exposure.reach import Trees
from autodev.handlers.exposure.survey import files_in, survey
from autodev.handlers.exposure.triggers import Push
from autodev.handlers.steps.run import Run
from autodev.handlers.work import Cursor


async def exposed(run: Run, cursor: Cursor, checkout: Checkout) -> list[Exposure]:
    """Less what `ci_secrets` accepts."""
    work, repository = run.work, run.task.subject.repository
    if not (repository and run.opens_pull):
        return []
    repo = run.service.github.repository(repository)
    base, [default] = await run.destination.base_tip(), await run.destination.fetch("HEAD")
    versions = (await checkout.snapshot(), cursor.merge or work.base, base, default)
    files = {version: await files_in(checkout, version) for version in set(versions)}
    trees = Trees(*(files[version] for version in versions))
    # A commit that has only just arrived has no checks yet.
    found = await survey(repo, trees, Push(work.branch, work.base_branch), checked={base, work.base})
    if not found:
        return []
    try:
        accepted = (await fetch_config(repo, run.shop.settings)).config.ci_secrets
    except ConfigError:  # The last list that could be read stands.
        accepted = work.config.ci_secrets
    work.config = work.config.model_copy(update={"ci_secrets": accepted})
    return unaccepted(found, accepted)
