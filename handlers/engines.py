"""What runs a role: AutoDev's own loop, or another engine."""

from collections.abc import Sequence

from autodev.agents.loop import AgentOptions, AgentRun, run_agent
from autodev.agents.models import Meter
from autodev.agents.roles import Brief, Result, Role
from autodev.agents.tools import Bench
from autodev.agents.transcript import Journal
from autodev.app import Router
from autodev.app.service import Service
from autodev.handlers.workshop import workshop

router = Router()


async def run_role(
    service: Service,
    role: Role[Result],
    brief: Brief[Result],
    bench: Bench,
    *,
    options: AgentOptions,
    journal: Journal,
    meter: Meter,
    objections: Sequence[str] = (),
) -> AgentRun[Result]:
    model = service.resource(workshop).model
    return await run_agent(
        role, brief, bench, model=model, options=options, journal=journal, meter=meter, objections=objections
    )
