"""`reach serve`: the gateway."""

import gc
import logging
import os
from pathlib import Path
from secrets import token_urlsafe
from typing import Annotated

import typer

from agent_reach_lc.cli import options
from agent_reach_lc.cli.console import fail, say

DEFAULT_PORT = 8080
_MIN_PUBLIC_TOKEN = 16


def serve(
    registry: options.Registries = None,
    store: options.StoreUrl = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = DEFAULT_PORT,
    tokens: Annotated[
        Path | None, typer.Option(envvar="REACH_TOKENS", help="A file of tokens, in place of $REACH_TOKEN.")
    ] = None,
    secrets: options.SecretsFolder = None,
    writes: options.Writes = options.WriteChoice.allow,
    embeddings: Annotated[
        str | None, typer.Option(help="For discovery by meaning: local, or local:MODEL.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Reload when the registry's files change.")] = False,
    publish: Annotated[
        bool, typer.Option(help="Make these files the catalog's newest version at start.")
    ] = True,
    catalog: Annotated[str, typer.Option(help="The catalog's name in the store.")] = "default",
    allow_network: Annotated[
        list[str] | None,
        typer.Option(help="Where providers may be, such as 127.0.0.1 or 192.0.2.0/24:8000-8100."),
    ] = None,
    public_url: Annotated[
        str | None, typer.Option(help="Where providers reach this gateway, for callbacks.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Run long tasks in this process too.")] = True,
    max_request_mb: Annotated[
        float, typer.Option(min=0.001, max=1024, help="The cap on a request's body.")
    ] = 10,
    tls_cert: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Serve HTTPS.")] = None,
    tls_key: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The certificate's key.")
    ] = None,
) -> None:
    """Serve the registry over HTTP and MCP. Without --tokens or $REACH_TOKEN, it makes a token and prints it."""
    from agent_reach_lc.credentials.secrets import Secrets
    from agent_reach_lc.gateway.app import create_app
    from agent_reach_lc.gateway.serving import Server
    from agent_reach_lc.gateway.sockets import is_loopback, listen, url_of
    from agent_reach_lc.gateway.tokens import Tokens
    from agent_reach_lc.wire.allowlist import Allowlist

    try:
        Allowlist(allow_network or ())
        listener = listen(host, port)
    except ValueError as error:
        fail(f"--allow-network: {error}")
    except OSError as error:
        fail(f"Cannot listen on {host}:{port}: {str(error.strerror).partition(' (')[0]}.")
    if tls_key and not tls_cert:
        fail("--tls-key needs --tls-cert.")
    min_length = 1 if is_loopback(listener) else _MIN_PUBLIC_TOKEN
    made = None if tokens or os.environ.get("REACH_TOKEN") else token_urlsafe(32)
    if tokens:
        known = Tokens(tokens, secrets=Secrets(secrets), min_length=min_length)
    else:
        known = Tokens.of_owner(made or os.environ["REACH_TOKEN"], min_length=min_length)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("docket").setLevel(
        logging.CRITICAL
    )  # An outage of Redis is told of once, in our words.
    url = url_of(listener, is_secure=tls_cert is not None)
    # Nobody sits at a server's terminal, so approvals go back to the caller.
    reach = options.open_reach(
        registry,
        store=store,
        secrets=secrets,
        writes=writes.value,
        embeddings=embeddings,
        watch=watch,
        approver=None,
    )

    def announce() -> None:
        gc.freeze()  # What is loaded by now lives on, and walking it would slow every full collection.
        say(f"Serving {len(reach.tools)} tools (catalog version {reach.catalog.version}) at {url}")
        say(f"API docs: {url}/docs   MCP: {url}/mcp")
        if made:
            say(f"Token: {made}")
        if store is None:
            say(
                "With no --store, keys, handles and unknown writes end with this process.",
                style="yellow",
                err=True,
            )
        if min_length > 1 and tls_cert is None:
            say("Tokens travel unencrypted, unless a proxy in front adds TLS.", style="yellow", err=True)

    app = create_app(
        reach,
        known,
        catalog=catalog,
        publish=publish,
        networks=tuple(allow_network or ()),
        max_request_bytes=int(max_request_mb * 2**20),
        public_url=public_url or url,
        worker=worker,
    )
    server = Server(app, on_ready=announce, certificate=tls_cert, key=tls_key)
    try:
        server.config.load()
    except OSError as error:
        fail(f"The certificate or its key cannot be used: {error}")
    server.run([listener])
    if not server.started:
        raise typer.Exit(1)
