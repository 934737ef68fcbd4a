"""The dashboard. `site.py` lists its pages."""

from autodev.app.framework.bot_router import Router, Schedule
from autodev.app.ops.rollup import roll_up_figures
from autodev.app.web.access import failed_sign_ins
from autodev.app.web.settings import DashboardSettings

router = Router()
router.resources.append(failed_sign_ins)
router.schedules.append(
    Schedule(roll_up_figures, lambda service: service.settings_of(DashboardSettings).figures_seconds)
)
