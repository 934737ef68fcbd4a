"""Retention and backups."""

from autodev.app.routing import Router

router = Router()
