"""The wording of these roles: on GitHub, and to the coder."""
