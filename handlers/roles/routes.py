"""These roles' commands, events and kinds of task."""

from autodev.app import Router

router = Router()
