"""Everything that chat registers."""

from autodev.app import Router
from autodev.handlers.features.chat import briefing, commands, discord, notify, slack, telegram
from autodev.handlers.features.chat.settings import ChatSettings

router = Router(settings=ChatSettings)
router.include(slack.router, discord.router, telegram.router)
router.include(commands.router, notify.router, briefing.router)
