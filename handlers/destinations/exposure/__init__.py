"""Finds what a repository's CI would hand to code that AutoDev pushes. Start at `survey`."""
