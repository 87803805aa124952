"""Reads a GraphQL operation: its kind, its variables, and their types as a JSON Schema."""

from functools import lru_cache
from typing import Any

import graphql

from agent_reach_lc import jsontext
from agent_reach_lc.errors import did_you_mean
from agent_reach_lc.registry.endpoints.base import object_schema, read_file

_SCALARS: dict[str, dict[str, Any]] = {
    "String": {"type": "string"},
    "ID": {"type": ["string", "integer"]},
    "Int": {"type": "integer"},
    "Float": {"type": "number"},
    "Boolean": {"type": "boolean"},
}
_WITHOUT_SCHEMA = (
    graphql.NoUndefinedVariablesRule,
    graphql.NoUnusedVariablesRule,
    graphql.KnownFragmentNamesRule,
)


class Operation:
    def __init__(self, query: str, name: str | None, schema_file: str | None) -> None:
        """Raises `ValueError`."""
        self._schema = _schema_in(schema_file, read_file(schema_file)) if schema_file else None
        document = _checked(query, self._schema)
        node = _chosen(document, name)
        if node.operation is graphql.OperationType.SUBSCRIPTION:
            raise ValueError("A subscription never ends, so it cannot be a tool. Use a query or a mutation.")
        self.is_query = node.operation is graphql.OperationType.QUERY
        roots = node.selection_set.selections
        self.has_one_root = len(roots) == 1 and isinstance(roots[0], graphql.FieldNode)
        self.variables = {each.variable.name.value: each for each in node.variable_definitions or ()}
        self.required = [
            name
            for name, variable in self.variables.items()
            if isinstance(variable.type, graphql.NonNullTypeNode) and variable.default_value is None
        ]

    def parameters(self) -> dict[str, Any]:
        definitions: dict[str, Any] = {}
        properties = {}
        for name, variable in self.variables.items():
            properties[name] = self._of_type(variable.type, definitions)
            if variable.default_value is not None:
                properties[name]["default"] = graphql.value_from_ast_untyped(variable.default_value)
        return {**object_schema(properties, self.required), **({"$defs": definitions} if definitions else {})}

    def _of_type(self, node: graphql.TypeNode, definitions: dict[str, Any]) -> dict[str, Any]:
        """No type admits null: a model's null for "unset" is then dropped, and cannot wipe a field."""
        if isinstance(node, graphql.NonNullTypeNode):
            return self._of_type(node.type, definitions)
        if isinstance(node, graphql.ListTypeNode):
            return {"type": "array", "items": self._of_type(node.type, definitions)}
        assert isinstance(node, graphql.NamedTypeNode)
        name = node.name.value
        named = self._schema.get_type(name) if self._schema else None
        if isinstance(named, graphql.GraphQLEnumType):
            return {"type": "string", "enum": list(named.values)}
        if not isinstance(named, graphql.GraphQLInputObjectType):
            return dict(_SCALARS.get(name) or _unknown_type(name))
        if name not in definitions:
            definitions[name] = {}  # It may hold itself.
            fields = {key: self._of_field(field, definitions) for key, field in named.fields.items()}
            required = [key for key, field in named.fields.items() if graphql.is_required_input_field(field)]
            definitions[name] = {**object_schema(fields, required), "additionalProperties": False}
        return {"$ref": f"#/$defs/{name}"}

    def _of_field(self, field: graphql.GraphQLInputField, definitions: dict[str, Any]) -> dict[str, Any]:
        schema = self._of_type(graphql.parse_type(str(field.type)), definitions)
        return {**schema, "description": field.description} if field.description else schema


def _unknown_type(name: str) -> dict[str, Any]:
    kinds = "object" if name.lower().endswith("input") else ["string", "number", "boolean", "object", "array"]
    return {"type": kinds, "description": f"Of the GraphQL type {name}."}


@lru_cache(maxsize=64)  # An entry that leaves its parameters to the query is validated twice.
def _checked(query: str, schema: graphql.GraphQLSchema | None) -> graphql.DocumentNode:
    try:
        document = graphql.parse(query)
        if schema:
            errors = graphql.validate(schema, document)
        else:
            errors = graphql.validate(graphql.GraphQLSchema(assume_valid=True), document, _WITHOUT_SCHEMA)
    except graphql.GraphQLError as error:
        errors = [error]
    except RecursionError:
        raise ValueError("The query is nested too deeply.") from None
    if errors:
        lines = [f"Line {e.locations[0].line} of the query: " if e.locations else "" for e in errors[:3]]
        raise ValueError(" ".join(line + error.message for line, error in zip(lines, errors, strict=False)))
    return document


def _chosen(document: graphql.DocumentNode, name: str | None) -> graphql.OperationDefinitionNode:
    if node := graphql.get_operation_ast(document, name):
        return node
    operations = [each for each in document.definitions if isinstance(each, graphql.OperationDefinitionNode)]
    names = [operation.name.value for operation in operations if operation.name]
    if name:
        raise ValueError(f"The query has no operation {name!r}.{did_you_mean(name, names)}")
    raise ValueError(f"The query holds {len(operations)} operations. Give one, or pick it in operation_name.")


@lru_cache(maxsize=8)
def _schema_in(path: str, content: bytes) -> graphql.GraphQLSchema:
    try:
        text = content.decode("utf-8-sig")
        if not text.lstrip().startswith("{"):
            return graphql.build_schema(text, assume_valid=True, no_location=True)
        result = jsontext.loads(text)
        return graphql.build_client_schema(result.get("data", result), assume_valid=True)
    except (graphql.GraphQLError, ValueError, TypeError, KeyError) as error:
        reason = jsontext.shorten(getattr(error, "message", str(error)), 200)
        raise ValueError(f"{path} is not a GraphQL schema: {reason}") from None
