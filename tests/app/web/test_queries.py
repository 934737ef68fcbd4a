"""Search understands what people paste."""

import pytest

from autodev.app.core.scope import Scope
from autodev.app.web.dashboard import queries

REPOSITORIES = {1: "acme/shop", 2: "acme/shop-docs", 3: "acme/vault"}


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("https://github.com/acme/shop/issues/42", "acme/shop#42"),
        ("<https://github.com/acme/shop/issues/42#issuecomment-7>", "acme/shop#42"),
        ("https://git.example.org/acme/shop.js/pull/42/files?w=1", "acme/shop.js#42"),
        ("https://api.github.com/repos/acme/shop/pulls/42", "acme/shop#42"),
        ("github.com/acme/shop/", "acme/shop"),
        ("https://github.com/acme/shop.git", "acme/shop"),
        ("https://autodev.example.org/tasks/0123456789ab/changes", "0123456789ab"),
        ("/deliveries/slack%3A1%00", "slack:1"),
        ("`82dd68db…`", "82dd68db"),
        ("82dd68db-5f4...", "82dd68db-5f4"),
        ("src/app/main.py fails", "src/app/main.py fails"),
    ],
)
def test_what_came_along_is_taken_off(pasted, meant):
    assert queries.plain(pasted) == meant


@pytest.mark.parametrize(
    ("query", "start"),
    [("82DD68DB", "82dd68db"), ("82dd68db-5f49", "82dd68db"), ("82dd68", ""), ("82dd68db x", ""), ("facades", "")],
)
def test_what_may_be_the_start_of_an_id(query, start):
    assert queries.id_start(query) == start


@pytest.mark.parametrize(
    ("query", "meant"),
    [
        ("404", [(None, "404"), (None, "#404")]),
        ("#404", [(None, "#404")]),
        ("Acme/Shop#42", [([1], "#42")]),
        ("acme/vault", [([3], "")]),
        ("acme/gone#42", [(None, "#42 acme gone")]),
        ("vault 7", [(None, "7 vault"), ([3], "7"), (None, "#7 vault"), ([3], "#7")]),
        ("shop docs typo", [(None, "docs shop typo"), ([2], "typo"), ([1], "docs typo")]),
        ("%", []),
    ],
)
def test_the_ways_to_read_a_query(query, meant):
    found = queries.readings(query, Scope(), REPOSITORIES)
    assert [(scope.repositories, " ".join(sorted(words))) for scope, words in found] == meant


@pytest.mark.parametrize("query", ["acme/vault", "acme/vault#1", "vault"])
def test_no_reading_leaves_the_scope(query):
    assert [scope for scope, _ in queries.readings(query, Scope([1]), REPOSITORIES)] == [Scope([1])]
