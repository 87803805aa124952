# The tools of an MCP server. It needs the extra `mcp`.
#   reach list -r registries/mcp.yaml
#   reach call notes.search '{"word": "pipeline"}' -r registries/mcp.yaml
version: 1

imports:
  # Loading starts the program to list its tools. For a remote server, write `mcp: https://host/mcp`.
  - mcp: {command: python, args: [servers/notes.py]}
    prefix: notes.
    defaults: {domain: notes, timeout_ms: 20000}
    overrides:
      search: {cache: {ttl_s: 30}}

tools:
  # One tool by hand. Nothing starts until it is called, and it shares the process of the imported ones.
  - tool_id: notes.titles
    description: List the title of every note.
    endpoint: {type: mcp, command: python, args: [servers/notes.py], tool: search}
    read_only: true
    return_schema: {keep_fields: [title]}
