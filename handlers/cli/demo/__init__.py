"""The demo: the real service, a stand-in GitHub, and a small repository with a bug."""
