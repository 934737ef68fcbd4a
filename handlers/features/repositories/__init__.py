"""A repository's page: what AutoDev would do there, and the first things to try."""
