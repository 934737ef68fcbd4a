"""Other programs' schemas become ones that the APIs take, and mean the same."""

import pytest
from jsonschema import Draft202012Validator

from autodev.agents.models.schemas import Portable
from autodev.app.testing import model_limits

TEXT = {"type": "string"}
BY_ID, BY_NAME = ({"type": "object", "properties": {name: TEXT}, "required": [name]} for name in ("id", "name"))
TREE = {"type": "object", "properties": {"child": {"$ref": "#/$defs/Tree"}}}


def of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (BY_ID, {"id": "1"}, {}),
        ({}, {}, 1),
        ({"type": "object", "properties": None}, {}, 1),
        ({"type": "object", "oneOf": [BY_ID, BY_NAME]}, {"id": "1"}, {"id": "1", "name": "a"}),
        ({"anyOf": [BY_ID, {"$ref": "#/definitions/N"}], "definitions": {"N": BY_NAME}}, {"name": "a"}, {}),
        ({"allOf": [BY_ID, of(next={"$ref": "#"})]}, {"id": "1", "next": {"id": "2"}}, {"id": "1", "next": {}}),
        ({"type": "object", "not": BY_ID}, {}, {"id": "1"}),
        ({"$ref": "#/$defs/Tree", "$defs": {"Tree": TREE}}, {"child": {}}, {"child": 1}),
        ({"type": "array", "items": TEXT}, ["a"], [1]),
        (of(**{"filter[id]": TEXT, "é": {"$ref": "#/properties/filter[id]"}}), {"é": "a"}, {"é": 1}),
        (of(tags={"type": "array"}, type={"type": "any"}), {"tags": [1], "type": 1}, {"tags": 1}),
        (of(pair={"type": "array", "items": [TEXT, TEXT]}), {"pair": ["a", "b"]}, {"pair": ["a", 1]}),
        (of(n={"minimum": 0, "exclusiveMinimum": True, "required": True}), {"n": 1}, {"n": 0}),
    ],
)
def test_a_schema_is_taken_and_means_the_same(schema, good, bad):
    portable = Portable.of(schema)
    request = {"model": "claude", "max_tokens": 1, "tools": [{"name": "tool", "input_schema": portable.schema}]}
    assert [*model_limits.complaints(request, []), *model_limits.openai_complaints(portable.schema)] == []
    Draft202012Validator.check_schema(portable.schema)
    given = [{"input": each} if portable.wrapped else each for each in (good, bad)]
    assert [Draft202012Validator(portable.schema).is_valid(each) for each in given] == [True, False]
    assert portable.value(given[0]) == good
