"""What AutoDev's own bot keeps on disk, for the service's housekeeping."""

from autodev.app import Router

router = Router()
