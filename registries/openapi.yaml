# Every operation of a document becomes a tool. Try: reach list -r registries/openapi.yaml
version: 1
imports:
  - openapi: openapi/library.yaml
    base_url: "${LIBRARY_URL:-http://127.0.0.1:8000}"
    auth_ref: secret:library_key        # from $LIBRARY_KEY, sent as the document's security scheme says
    prefix: library.
    exclude_tags: [admin]
    defaults:
      timeout: 5s
      cache: {ttl_s: 30}                # reaches the reads only
    overrides:
      searchBooks:
        examples: ["Do you have any books about the sea?"]
        return_schema: {max_tokens: 800}
      borrowBook:
        bind: {member_id: principal.id}   # the model neither sees nor sets it
        requires_approval: true
