"""The steps of the set-up, from the checks of `autodev doctor`. They run while somebody looks, and no page waits."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from autodev.app.core.logs import logger
from autodev.app.core.scope import Viewer
from autodev.app.framework.diagnosis import Diagnosis, Findings, SetupCheck
from autodev.app.framework.endpoints import ApiRequest, Endpoint, Fields, Refusal
from autodev.app.framework.service import Service, node_of
from autodev.app.ops import doctor

log = logger(__name__)

MACHINE = "Settings and disk"
# For how long a fault is believed.
FAULT_SECONDS = 20
# A check that takes longer has failed.
CHECK_SECONDS = 30
# How long the first page after a start waits for the checks.
FIRST_SECONDS = 1


@dataclass(frozen=True)
class SetupStep:
    title: str
    state: Literal["holds", "fails", "untried", "checking", "unchecked"]
    # Only the admin is given them.
    findings: Sequence[Diagnosis] = ()


def step_of(title: str, found: Findings | None) -> SetupStep:
    if found is None or title not in found:
        return SetupStep(title, "checking" if found is None else "unchecked")
    if any(each.cure for each in found[title]):
        return SetupStep(title, "fails", found[title])
    return SetupStep(title, "holds" if all(each.is_tried for each in found[title]) else "untried", found[title])


def shown_to(viewer: Viewer, steps: Sequence[SetupStep]) -> list[SetupStep]:
    """Findings name the machine's folders and other people's accounts, and an installation may be somebody else's."""
    if viewer.login is None:
        return list(steps)
    return [replace(step, findings=()) for step in steps if step.title != doctor.INSTALLATION]


class _Cached:
    """One check, with what it last found on this node. It never runs twice at once."""

    def __init__(self, service: Service, check: SetupCheck) -> None:
        self._service = service
        self._check = check
        self._found: Findings | None = None
        self._stale_at = 0.0
        self.running: asyncio.Task[None] | None = None

    @property
    def steps(self) -> list[SetupStep]:
        return [step_of(title, self._found) for title in self._check.steps]

    def renew(self, *, always: bool = False) -> asyncio.Task[None]:
        if self.running is None or (self.running.done() and (always or self._service.clock.now() >= self._stale_at)):
            self.running = asyncio.create_task(self._run())
        return self.running

    async def _run(self) -> None:
        first, redact = self._check.steps[0], self._service.redact
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                found = await self._check.run(self._service)
        except Exception as error:
            log.warning("a check of the set-up failed", step=first, exc_info=error)
            detail = f"no answer in {CHECK_SECONDS} seconds" if isinstance(error, TimeoutError) else "it broke off"
            found = {first: [Diagnosis("the check", detail, "Run `autodev doctor`, and see the service's log.")]}
        self._found = {
            title: [replace(each, detail=redact(each.detail), cure=redact(each.cure)) for each in findings]
            for title, findings in found.items()
        }
        lasting = ("holds", "untried", "fails") if self._check.costly else ("holds", "untried")
        lasts = all(step.state in lasting for step in self.steps)
        self._stale_at = self._service.clock.now() + (self._check.seconds if lasts else FAULT_SECONDS)


async def _check_github(service: Service) -> Findings:
    return await doctor.diagnose_github(service.github, service.settings, service.clock, started=True)


async def _check_machine(service: Service) -> Findings:
    return {MACHINE: doctor.diagnose_machine(node_of(service).environ)}


@contextlib.asynccontextmanager
async def cached_checks(service: Service) -> AsyncIterator[list[_Cached]]:
    """In memory, since they are about this process, and a restart is how a setting is mended."""
    github = SetupCheck([doctor.APP, doctor.INSTALLATION, doctor.WEBHOOK], _check_github)
    checks = (github, *service.supplied(SetupCheck), SetupCheck([MACHINE], _check_machine))
    cached = [_Cached(service, check) for check in checks]
    try:
        yield cached
    finally:
        cancelled = [each.running for each in cached if each.running and each.running.cancel()]
        await asyncio.gather(*cancelled, return_exceptions=True)


async def steps_for(service: Service, viewer: Viewer) -> list[SetupStep]:
    """The steps as they were last found. Checks that are stale begin again, for the next look."""
    cached = service.resource(cached_checks)
    first = all(each.running is None for each in cached)
    running = [each.renew() for each in cached]
    if first:
        await asyncio.wait(running, timeout=FIRST_SECONDS)
    return shown_to(viewer, [step for each in cached for step in each.steps])


async def get_setup(request: ApiRequest[Fields]) -> object:
    """The steps of the set-up, as they were last checked. Only the admin is given their findings."""
    return [asdict(step) for step in await steps_for(request.service, request.viewer)]


async def check_setup(request: ApiRequest[Fields]) -> object:
    """Check the steps of the set-up again, and wait for the result. For the admin."""
    cached = request.service.resource(cached_checks)
    # One that is under way may have looked before the cure.
    if under_way := [each.running for each in cached if each.running]:
        await asyncio.wait(under_way)
    await asyncio.wait([each.renew(always=True) for each in cached])
    return await get_setup(request)


def _admin_only(viewer: Viewer) -> None:
    if viewer.login is not None:
        raise Refusal(403, "Only the admin can have the set-up checked again.")


ENDPOINTS = [
    Endpoint("GET", "/api/setup", get_setup, list[SetupStep]),
    Endpoint("POST", "/api/setup/check", check_setup, list[SetupStep], admits=_admin_only),
]
