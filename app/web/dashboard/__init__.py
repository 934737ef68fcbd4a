"""The dashboard."""

from autodev.app.routing import Router

router = Router()
