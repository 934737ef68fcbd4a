"""The speed of the service, each figure beside its peer. docs/speed.md has the results."""
