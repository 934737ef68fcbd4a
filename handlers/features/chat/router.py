"""Everything that chat registers."""

from autodev.app import Router
from autodev.handlers.features.chat import briefing, commands, discord, model_commands, notify, slack, telegram
from autodev.handlers.features.chat.settings import ChatSettings

router = Router(settings=ChatSettings)
router.include(slack.router, discord.router, telegram.router)
router.include(commands.router, model_commands.router, notify.router, briefing.router)
