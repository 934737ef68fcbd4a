"""The jobs' routes and kinds of task."""

from autodev.app import Router

router = Router()
