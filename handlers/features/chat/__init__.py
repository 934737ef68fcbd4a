"""Slack, Discord and Telegram, and the daily briefing."""
