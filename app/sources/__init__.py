"""Webhook sources: headers and bytes in, a verified event out, no I/O."""
