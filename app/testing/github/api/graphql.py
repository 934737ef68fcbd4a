"""The GraphQL endpoint. It executes queries on the part of GitHub's schema in `graph.py`, and charges their points."""

import functools
from collections.abc import Iterator
from typing import Any

import graphql

from autodev.app.testing.github.api import graph
from autodev.app.testing.github.api.call import INSTALLATION, Call, Routes
from autodev.app.testing.github.faults import GRAPHQL
from autodev.app.testing.github.refusals import Json

routes = Routes("")
LARGEST_PAGE, MOST_NODES = 100, 500_000


@functools.cache
def schema() -> graphql.GraphQLSchema:
    built = graphql.build_schema(graph.SCHEMA)
    # GitHub's ids have outgrown GraphQL's 32 bits, and it sends them as `Int` all the same.
    for name in ("App", "Repository"):
        kind = built.type_map[name]
        assert isinstance(kind, graphql.GraphQLObjectType)
        kind.fields["databaseId"].type = graphql.assert_scalar_type(built.type_map["BigInt"])
    return built


@functools.lru_cache(256)
def _checked(query: str) -> tuple[graphql.DocumentNode, list[graphql.GraphQLError]]:
    document = graphql.parse(query)
    return document, graphql.validate(schema(), document)


@routes.on("POST", "/graphql", INSTALLATION)
def execute(call: Call) -> Json:
    variables = call.body.get("variables", dict, nullable=True) or {}
    try:
        document, errors = _checked(call.body.need("query", str))
        cost = 0 if errors else points(document, variables)
    except graphql.GraphQLError as error:
        errors = [error]
    if errors:
        return {"errors": [_shown(error) for error in errors]}
    assert call.token
    call.github.limits.charge(call.token.installation.id, GRAPHQL, cost - 1)
    result = graphql.execute_sync(
        schema(), document, graph.root(call), variable_values=variables, field_resolver=_resolve
    )
    return {"data": result.data} | ({"errors": [_shown(error) for error in result.errors]} if result.errors else {})


def _resolve(source: Json, info: Any, **arguments: Any) -> Any:
    value = source[info.field_name]
    return value(**arguments) if callable(value) else value


def _shown(error: graphql.GraphQLError) -> Json:
    """Only an error that is about the data, and not about the query, has a type."""
    if isinstance(cause := error.original_error, graph.DataError):
        return {"type": cause.kind, "path": error.path, "message": error.message}
    if cause and not isinstance(cause, graphql.GraphQLError):
        raise cause
    return {"message": error.message}


def points(document: graphql.DocumentNode, variables: Json) -> int:
    """What a query costs by GitHub's formula: a hundredth of the requests that would fill its connections."""
    fragments = {
        each.name.value: each for each in document.definitions if isinstance(each, graphql.FragmentDefinitionNode)
    }

    def connections(node: Any, parent: Any, requests: int) -> Iterator[tuple[int, int]]:
        """The requests and the nodes of each connection below a node, if every page were full."""
        for part in node.selection_set.selections if node.selection_set else ():
            if not isinstance(part, graphql.FieldNode):
                part = fragments[part.name.value] if isinstance(part, graphql.FragmentSpreadNode) else part
                inner = schema().type_map[part.type_condition.name.value] if part.type_condition else parent
                yield from connections(part, inner, requests)
            elif part.selection_set:
                inner, size = graphql.get_named_type(parent.fields[part.name.value].type), 1
                if inner.name.endswith("Connection"):
                    size = _page_size(part, variables)
                    yield requests, requests * size
                yield from connections(part, inner, requests * size)

    if (operation := graphql.get_operation_ast(document)) is None:
        raise graphql.GraphQLError("An operation name is required")
    found = list(connections(operation, schema().get_root_type(operation.operation), 1))
    if (nodes := sum(nodes for _, nodes in found)) > MOST_NODES:
        raise graphql.GraphQLError(f"This query requests up to {nodes:,} nodes, which exceeds {MOST_NODES:,}.")
    return max(1, (sum(requests for requests, _ in found) + 50) // 100)


def _page_size(field: graphql.FieldNode, variables: Json) -> int:
    for argument in field.arguments or ():
        if argument.name.value == "first":
            size = graphql.value_from_ast_untyped(argument.value, variables)
            if isinstance(size, int) and 1 <= size <= LARGEST_PAGE:
                return size
    raise graphql.GraphQLError(f"The `{field.name.value}` connection needs a `first` from 1 to {LARGEST_PAGE}.")
