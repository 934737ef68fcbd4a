"""A ticket's text reaches a public repository only once a writer has confirmed it."""

from autodev.app.core.states import State
from autodev.handlers.features.trackers.session import TICKET
from autodev.handlers.pipeline.context import StepContext, StopStep
from autodev.handlers.pipeline.steps.gates import gate_public

KEPT_PRIVATE = "The ticket's text is not to be published. Edit it and add the label again, or open an issue on GitHub."


async def gate_ticket(ctx: StepContext) -> None:
    """It comes before the plan, since all that a model writes from then on may repeat the ticket."""
    data = ctx.data
    if not (ctx.task.subject.key.startswith(f"{TICKET}:") and ctx.opens_pull):
        return
    rulings = [each for each in data.governance.rulings if each.about == "public" and each.at >= ctx.task.started_at]
    if rulings and not rulings[-1].approved:
        raise StopStep(State.CANCELLED, KEPT_PRIVATE)
    await gate_public(
        ctx,
        f"{data.request.title}\0{data.request.body}",
        "The branch's name, the commits, the pull request and its comments will show the ticket's key, title and "
        "address. They may repeat any of its text, and of the commands that follow. Approve if that may be public. "
        "Rejecting cancels the task.",
    )
