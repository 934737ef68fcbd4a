"""Talking to GitHub as an App."""
