"""What a task remembers of these roles' work."""

from pydantic import BaseModel


class RolesMemory(BaseModel):
    pass
