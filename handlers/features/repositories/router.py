"""The routes, the panels and the kind of task behind a repository's page."""

from autodev.app import Router
from autodev.app.framework.endpoints import Endpoint
from autodev.app.framework.repositories import Accepted, Listed, PagePart, RepositoryPanels
from autodev.app.framework.service import Service
from autodev.handlers.features.repositories.panels import panels_of
from autodev.handlers.features.repositories.report import RepositoryReport, get_repository, report_on
from autodev.handlers.features.repositories.starter import open_configuration
from autodev.handlers.features.repositories.starting import TRIAL, IssueRequest, run_trial, start_issue, start_trial
from autodev.handlers.pipeline import kinds


async def page_part(service: Service, listed: Listed, max_age: float) -> PagePart:
    report, reading = await report_on(service, listed, max_age)
    return PagePart(panels_of(report), reading)


router = Router()
router.supply(RepositoryPanels(page_part), kinds.single_step_kind(TRIAL, run_trial, kinds.unpublished))
router.supply(
    Endpoint("GET", "/api/repositories/{id}", get_repository, RepositoryReport),
    Endpoint("POST", "/api/repositories/{id}/configuration", open_configuration, Accepted, writes_to_github=True),
    Endpoint("POST", "/api/repositories/{id}/issues", start_issue, Accepted, IssueRequest, 202),
    Endpoint("POST", "/api/repositories/{id}/trials", start_trial, Accepted, status=202),
)
