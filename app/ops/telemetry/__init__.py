"""Traces, metrics and alerts. The libraries that export them are imported only when they are used."""
