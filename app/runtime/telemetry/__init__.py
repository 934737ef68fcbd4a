"""Traces and metrics. The libraries that export them are imported only when they are used."""
