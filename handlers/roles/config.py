"""These roles' keys in .github/autodev.yml."""

from pydantic import BaseModel


class RolesConfig(BaseModel):
    pass
