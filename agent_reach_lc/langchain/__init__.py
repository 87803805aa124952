"""The LangChain adapter: tools, an executor, middleware and a callback handler."""
