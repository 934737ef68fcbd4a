"""Rank a repository's files for an issue, with no model call. Imports nothing, so that the command starts quickly."""
