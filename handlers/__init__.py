"""AutoDev's own bot, which joins the service and the agents."""
