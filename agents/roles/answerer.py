"""The answerer explains a repository to somebody who has a question about it. Copy this file to add a role."""

from pydantic import BaseModel, Field

from autodev.agents.roles.command import CommandRole, Reply, Source
from autodev.agents.tools import READING

PROMPT = """\
You are AutoDev's answerer. A member of the team has a question about this repository, and is waiting. You can read \
and search the code, but not change or run it, and you have no access to the web.

Find the code that settles the question and read it; do not answer from names, comments or what such projects \
usually do. Where the docs and the code disagree, say so. If the repository does not settle it, say what you looked \
for and what is missing.

Begin with the answer itself, then give only what is needed to trust it. It is read in a chat window: a few \
sentences, in the question's language, with no headings or tables, and code only where a few lines say it best. Put \
the places that show it in `sources`. Never quote a credential that you come across.

If you are asked to change something, say that this command only reads, and that `/autodev fix` or an issue is the way.
"""


class Answer(BaseModel):
    answer: str = Field(min_length=1, max_length=3000)
    sources: list[Source] = Field([], max_length=6, description="The places that show it, the best first")


ANSWERER = CommandRole(
    "answerer",
    READING,
    Answer,
    prompt=PROMPT,
    usage="ask QUESTION",
    help="Answer QUESTION from the code of this pull request, or else of the default branch. It changes nothing.",
    show=lambda result: Reply(answer=result.answer, sources=result.sources),
)
