"""What a job remembers beyond what every task does."""

from pydantic import BaseModel


class Job(BaseModel):
    pass
