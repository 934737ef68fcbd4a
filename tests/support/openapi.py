"""Checks API exchanges and webhooks against GitHub's own OpenAPI descriptions, and its GraphQL schema.

It is stricter than JSON Schema in one way: a field that the description does not name is a problem. It is looser in
another: the stand-in may leave out fields, though a request may not, and a webhook must have its links.
"""

import functools
import re

import graphql

from support import downloads

TYPES = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
ANY_TEXT = ({"type": "string"}, {"type": "string", "format": "uri"}, {"type": "string", "format": "uri-template"})
BOUNDS = {"maxLength": str, "maxItems": list}
ALL, NONE, LINKS = re.compile(".*"), re.compile(""), re.compile(r"(\w+_)?url|_links")
# Where GitHub does what its description does not admit.
ERRATA = re.compile(
    r"response(\[\d+\])?\.line: None "  # An outdated review comment has no line.
    r"|response.*\.head\.repo: None "  # The fork was deleted.
    r"|response.*\.labels\[\d+\]\.description: None "  # A label need not have one, in lists of pull requests either.
)


def problems(exchanges):
    """What is wrong with the requests and the answers in `FakeGitHub.requests`, each problem once."""
    return _distinct(f"{it.method} {it.path}: {problem}" for it in exchanges for problem in _exchange_problems(it))


def webhook_problems(events):
    """What is wrong with the payloads in `FakeGitHub.webhooks.events`."""
    return _distinct(f"{event.name}: {problem}" for event in events for problem in _event_problems(event))


def _distinct(found):
    return [problem for problem in dict.fromkeys(found) if not ERRATA.search(problem)]


def _event_problems(event):
    description = _webhooks()
    if not (hook := description.document["webhooks"].get(re.sub(r"[._]", "-", event.name))):
        return ["GitHub sends no such event"]
    return description.check(event.payload, _json_schema(hook["post"]["requestBody"]), "payload", needed=LINKS)


def _exchange_problems(exchange):
    if exchange.path == "/graphql":
        yield from _document_problems(exchange.body["query"]) if exchange.body else ()
        # The stand-in also checks the variables and the pages' sizes, and refuses the fields that it does not have.
        errors = () if exchange.injected else (exchange.response or {}).get("errors", ())
        yield from (error["message"] for error in errors if "type" not in error)
        return
    description = _rest()
    if not (operation := _operation(exchange.method, exchange.path)):
        yield "GitHub has no such route"
        return
    yield from _query_problems(description, operation, exchange.query)
    request = description.resolve(operation.get("requestBody", {}))
    if exchange.body is not None and request:
        yield from description.check(exchange.body, _json_schema(request), "request", needed=ALL)
    elif exchange.body or request.get("required"):
        yield "a body is required" if request else "it takes no body"
    if 200 <= exchange.status < 300:
        if (response := operation["responses"].get(str(exchange.status))) is None:
            yield f"GitHub never answers {exchange.status}"
        elif exchange.response is not None:
            schema = _json_schema(description.resolve(response))
            yield from description.check(exchange.response, schema, "response", needed=NONE)


@functools.cache
def _document_problems(query):
    try:
        return [error.message for error in graphql.validate(graphql_schema(), graphql.parse(query))]
    except graphql.GraphQLSyntaxError as error:
        return [error.message]


@functools.cache
def graphql_schema():
    return graphql.build_client_schema(downloads.graphql_schema(), assume_valid=True)


def _query_problems(description, operation, query):
    parameters = map(description.resolve, operation.get("parameters", ()))
    known = {parameter["name"]: parameter["schema"] for parameter in parameters if parameter["in"] == "query"}
    for name, text in query.items():
        if name not in known:
            yield f"unknown query parameter {name!r}"
            continue
        kind = description.resolve(known[name]).get("type")
        value = int(text) if kind == "integer" and text.isdecimal() else text
        value = {"true": True, "false": False}.get(text, text) if kind == "boolean" else value
        yield from description.check(value, known[name], f"query.{name}", needed=ALL)


def _json_schema(holder):
    return holder.get("content", {}).get("application/json", {}).get("schema", {"type": "null"})


@functools.cache
def _rest():
    return Description(downloads.rest_description())


@functools.cache
def _webhooks():
    return Description(downloads.webhook_description())


@functools.cache
def _operation(method, path):
    path = re.sub(r"^/repositories/\d+", "/repos/owner/name", path)  # Where GitHub's own redirects lead.
    path = re.sub(r"^(/repos/[^/]+/[^/]+/contents)/?$", r"\1/.", path)  # The root folder.
    area = path.split("/")[1]
    return next((operation for pattern, operation in _routes(method, area) if pattern.fullmatch(path)), None)


@functools.cache
def _routes(method, area):
    """The most literal first, so that `/commits/{ref}/status` wins over `/commits/{ref}`."""
    paths = _rest().document["paths"]
    templates = [path for path in paths if path.split("/")[1] == area and method.lower() in paths[path]]
    templates.sort(key=lambda template: -len(re.sub(r"\{.*?\}", "", template)))
    return [(_pattern(path, paths[path][method.lower()]), paths[path][method.lower()]) for path in templates]


def _pattern(template, operation):
    for parameter in map(_rest().resolve, operation.get("parameters", ())):
        numeric = parameter.get("schema", {}).get("type") == "integer"
        shape = ".+" if parameter.get("x-multi-segment") else r"\d+" if numeric else "[^/]+"
        template = template.replace(f"{{{parameter['name']}}}", shape)
    return re.compile(template)


class Description:
    def __init__(self, document):
        self.document = document
        self._shapes = {}

    def resolve(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.__getitem__, node["$ref"].split("/")[1:], self.document)
        return node

    def check(self, value, schema, where, *, needed):
        """The problems under the alternative that fits best. Required fields that match `needed` must be there."""
        attempts = []
        for shape in self._alternatives(schema):
            if not (found := list(self._misfits(value, shape, where, needed))):
                return []
            attempts.append(found)
        return min(attempts, key=lambda found: (found[0].startswith(f"{where}: "), len(found)))

    def _alternatives(self, schema):
        """A schema as plain shapes, of which one must fit: references followed, and combinations multiplied out."""
        if id(schema) not in self._shapes:
            node = self.resolve(schema)
            shapes = [node]
            groups = [[part] for part in node.get("allOf", ())] + [node[k] for k in ("oneOf", "anyOf") if k in node]
            for group in groups:
                options = [option for part in group for option in self._alternatives(part)]
                shapes = [_both(shape, option) for shape in shapes for option in options]
            if node.get("nullable") or schema.get("nullable"):
                shapes.append({"type": "null"})
            self._shapes[id(schema)] = (schema, shapes)  # Holding the schema keeps its id from being used again.
        return self._shapes[id(schema)][1]

    def _misfits(self, value, shape, where, needed):
        kinds = shape.get("type", "object" if "properties" in shape else list(TYPES))
        if not any(type(value) in TYPES[kind] for kind in ([kinds] if isinstance(kinds, str) else kinds)):
            yield f"{where}: {value!r:.60} is not {kinds}"
        elif value is not None and value not in shape.get("enum", (value,)):
            yield f"{where}: {value!r:.60} is not one of {shape['enum']}"
        elif any(isinstance(value, kind) and len(value) > shape.get(key, len(value)) for key, kind in BOUNDS.items()):
            yield f"{where}: too long"
        elif isinstance(value, dict):
            yield from self._field_misfits(value, shape, where, needed)
        elif isinstance(value, list) and "items" in shape:
            for index, item in enumerate(value):
                yield from self.check(item, shape["items"], f"{where}[{index}]", needed=needed)

    def _field_misfits(self, value, shape, where, needed):
        known, others = shape.get("properties"), shape.get("additionalProperties")
        if needed is not NONE:
            lacking = (name for name in shape.get("required", ()) if name not in value)
            yield from (f"{where}.{name} is missing" for name in lacking if needed.fullmatch(name))
        for name, item in value.items():
            if schema := (known or {}).get(name, others if isinstance(others, dict) else None):
                if type(item) is not str or schema not in ANY_TEXT:  # Most fields are links, and need no search.
                    yield from self.check(item, schema, f"{where}.{name}", needed=needed)
            elif known and name not in known:
                yield f"{where}.{name} is not a field that GitHub describes"


def _both(one, other):
    shape = one | other | {"required": [*one.get("required", ()), *other.get("required", ())]}
    if "properties" in one and "properties" in other:
        ours, theirs = one["properties"], other["properties"]
        shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours.keys() & theirs.keys()}
        shape["properties"] = ours | theirs | shared
    return shape
