"""What a person may mean by the text in the search box, which is as often pasted as typed."""

import re
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import unquote

from autodev.app.core.scope import Scope
from autodev.app.store.search import Reading, words_of

# Of those that a word may name.
MOST_REPOSITORIES = 20
MOST_NAMES = 3
_NUMBER = r"#(\d{1,18})\b"
_OWN_PAGE = re.compile(r"(?:https?://[^/\s]+)?(?:/api)?/(?:tasks|deliveries)/([^/?#\s]+)\S*")
_ON_GITHUB = re.compile(
    r"(?:https?://[^/\s]+|github\.com)/(?:api/v3/)?(?:repos/)?([\w.-]+/[\w.-]+?)(?:\.git)?"
    r"(?:/(?:issues|pulls?)/(\d{1,18}))?(?:[/?#]\S*)?"
)
_SHORT_FORM = re.compile(rf"([\w.-]+/[\w.-]+) ?(?:{_NUMBER})?")


def plain(query: str) -> str:
    """The query without what came along when it was copied. An address is cut down to what it names."""
    query = query.strip("<>`'\"… ").removesuffix("...")
    if found := _OWN_PAGE.fullmatch(query):
        return unquote(found[1]).replace("\0", "")
    if found := _ON_GITHUB.fullmatch(query):
        return found[1] + (f"#{found[2]}" if found[2] else "")
    return query


def id_start(query: str) -> str:
    """The digits that the query begins with, if it may be a shortened id of a delivery, a task or a commit."""
    found = re.fullmatch(r"([0-9a-f]{7,40})(-[0-9a-f-]*)?", query.lower())
    return found[1] if found else ""


def wanted_by(query: str) -> set[str]:
    """The words to search for. `#12` is an issue or a pull request."""
    return {f"#{int(number)}" for number in re.findall(_NUMBER, query)} | words_of(re.sub(_NUMBER, " ", query))


def readings(query: str, scope: Scope, repositories: Mapping[int, str]) -> list[Reading]:
    """The ways to understand a query.

    The index has a repository's name as it was. Its present name is looked up in `repositories`.
    """
    seen = {key: name for key, name in repositories.items() if scope.repositories is None or key in scope.repositories}
    place = _SHORT_FORM.fullmatch(query)
    if place and (exact := [key for key, name in seen.items() if name.lower() == place[1].lower()]):
        return [Reading(Scope(exact), {f"#{int(place[2])}"} if place[2] else set())]
    if not (wanted := wanted_by(query)):
        return []
    found = [Reading(scope, wanted), *_in_named_repositories(wanted, seen)]
    # A number by itself may be a word of the title, as in "404", or an issue's.
    if len(numbers := [word for word in wanted if re.fullmatch("[0-9]{1,18}", word)]) == 1:
        [number] = numbers
        found += [Reading(where, {*words, f"#{int(number)}"} - {number}) for where, words in found if number in words]
    return found


def _in_named_repositories(wanted: set[str], repositories: Mapping[int, str]) -> list[Reading]:
    named = defaultdict[frozenset[str], list[int]](list)
    for key, name in repositories.items():
        if wanted & words_of(name.partition("/")[2]):
            named[frozenset(wanted & words_of(name))].append(key)
    likeliest = sorted(named, key=len, reverse=True)[:MOST_NAMES]
    return [Reading(Scope(named[used][:MOST_REPOSITORIES]), wanted - used) for used in likeliest]
