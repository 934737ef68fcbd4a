"""The back-test's routes, its panel, and its two kinds of task."""

from dataclasses import replace
from functools import partial

from autodev.app import Router
from autodev.app.framework.endpoints import Endpoint
from autodev.app.framework.repositories import Accepted, RepositoryPanels
from autodev.app.framework.steps import Kind
from autodev.handlers.features.backtest.cases import InThePast, as_case
from autodev.handlers.features.backtest.data import BACKTEST, CASE
from autodev.handlers.features.backtest.pages import describe, page_part
from autodev.handlers.features.backtest.status import BacktestReport, BacktestRequest, get_backtest, start_backtest
from autodev.handlers.features.backtest.steps import end_backtest, end_cases, run_backtest
from autodev.handlers.pipeline import kinds
from autodev.handlers.pipeline.context import OwnDestination, run_step
from autodev.handlers.pipeline.steps.plan import plan


def _backtest_kind() -> Kind:
    kind = kinds.single_step_kind(BACKTEST, run_backtest, end_cases)
    steps = {state: step if state.live else partial(run_step, end_backtest) for state, step in kind.steps.items()}
    return replace(kind, steps=steps, describe=describe)


def _case_kind() -> Kind:
    kind = kinds.patch_kind(CASE, plan)
    steps = {state: as_case(step) for state, step in kind.steps.items()}
    return replace(kind, steps=steps, publish=kinds.unpublished, describe=describe, steerable=False)


router = Router()
router.supply(_backtest_kind(), _case_kind(), RepositoryPanels(page_part))
router.supply(OwnDestination(CASE, lambda ctx: InThePast(ctx.service, ctx.task, ctx.data, ctx.storage)))
router.supply(
    Endpoint("POST", "/api/repositories/{id}/backtests", start_backtest, Accepted, BacktestRequest, 202),
    Endpoint("GET", "/api/backtests/{id}", get_backtest, BacktestReport),
)
