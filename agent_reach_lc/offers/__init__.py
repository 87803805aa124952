"""Tools as a model is offered them, free of any framework: a legal name, a portable schema, a way to call."""
