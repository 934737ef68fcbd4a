"""Retention, the disk and backups."""
