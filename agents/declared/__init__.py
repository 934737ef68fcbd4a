"""Read how a repository says that it is tested: its workflows, its dev container, its Makefile or justfile."""
