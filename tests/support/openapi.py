"""Small OpenAPI documents, written in a few lines."""

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def document(paths, version="3.0.3", **keys):
    return {
        "swagger" if version == "2.0" else "openapi": version,
        "info": {"title": "T"},
        "paths": paths,
        **keys,
    }


def one(method="get", path="/x", *parameters, version="3.0.3", schemas=None, **keys):
    """A document whose only operation is `op`."""
    operation = {"operationId": "op", "parameters": list(parameters), **keys}
    return document({path: {method: operation}}, version, components={"schemas": schemas or {}})


def parameter(name, location="query", schema=TEXT, **keys):
    return {"name": name, "in": location, "schema": schema, **keys}


def body(schema, media_type="application/json", required=True, **media):
    return {"required": required, "content": {media_type: {"schema": schema, **media}}}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def listed(items=TEXT):
    return {"type": "array", "items": items}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
