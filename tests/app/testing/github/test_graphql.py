"""The stand-in's GraphQL is a part of GitHub's, and charges as GitHub says it does."""

import graphql
import pytest

from autodev.app.testing.github.api import graph
from autodev.app.testing.github.api.graphql import points
from autodev.app.testing.github.faults import Exchange
from support import openapi

THREADS = """query($id: ID!, $first: Int) { node(id: $id) { ... on PullRequest {
  labels(first: 100) { nodes { name } }
  reviewThreads(first: $first) { nodes { a: comments(first: 100) { ...Ids } b: comments(first: 1) { ...Ids } } }
} } }
fragment Ids on PullRequestReviewCommentConnection { nodes { fullDatabaseId } }"""


def test_every_type_field_and_argument_is_in_githubs_schema():
    ours = graphql.build_schema(graph.SCHEMA)
    changes = graphql.find_breaking_changes(ours, openapi.graphql_schema())
    # The directives are graphql-core's own.
    assert [change.description for change in changes if "DIRECTIVE" not in change.type.name] == []


def test_a_document_is_checked_against_githubs_schema_even_if_it_got_no_answer():
    sent = Exchange("POST", "/graphql", {}, {}, {"query": '{ node(id: "x") { ... on PullRequest { draft } } }'})
    [problem] = openapi.problems([sent])
    assert "Cannot query field 'draft'" in problem


@pytest.mark.parametrize(("first", "cost"), [(1, 1), (73, 1), (74, 2), (100, 2)])
def test_a_point_is_a_hundred_requests_to_fill_the_connections(first, cost):
    assert points(graphql.parse(THREADS), {"first": first}) == cost


async def test_points_are_charged_and_a_page_needs_a_size(api, github, pull):
    await api.graphql(THREADS, id=f"PR_{pull.id}", first=100)
    assert github.limits.headers(pull.repo.installation.id, "graphql")["X-RateLimit-Used"] == "2"
    for first in (None, 101):
        assert "from 1 to 100" in (await api.graphql(THREADS, id=f"PR_{pull.id}", first=first))["errors"][0]["message"]
