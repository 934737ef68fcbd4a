"""The dashboard. `site.py` lists its pages."""

from autodev.app.framework.router import Router
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import Resource
from autodev.app.ops.rollup import roll_up_figures
from autodev.app.web.access import failed_sign_ins
from autodev.app.web.settings import DashboardSettings

router = Router()
router.supply(Resource(failed_sign_ins))
router.supply(PeriodicJob(roll_up_figures, lambda service: service.settings_of(DashboardSettings).figures_seconds))
