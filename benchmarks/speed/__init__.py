"""The speed of the service, each figure beside its peer. docs/develop/benchmarks.md gives the method."""
