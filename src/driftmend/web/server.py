"""Listening for HTTP."""

import gc
import ipaddress
import logging
import socket
from collections.abc import Sequence

import uvicorn
from fastapi import FastAPI

from driftmend.errors import InvalidInput, Unavailable

STOP_WAIT_SECONDS = 10

log = logging.getLogger("driftmend.web")


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise Unavailable(
            f"Cannot listen on {host}:{port}: {cause}.", "Choose another --host or --port."
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def checked_proxies(proxies: Sequence[str]) -> list[str]:
    try:
        return [str(ipaddress.ip_network(proxy.strip(), strict=False)) for proxy in proxies]
    except ValueError as error:
        raise InvalidInput(
            f"--trusted-proxy: {error}.", "Give an address, or a network like 10.0.0.0/8."
        ) from None


def serve_http(app: FastAPI, listener: socket.socket, trusted_proxies: list[str]) -> None:
    """Until SIGTERM or Ctrl-C. X-Forwarded-For and X-Forwarded-Proto count only from a trusted proxy."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        proxy_headers=bool(trusted_proxies),
        forwarded_allow_ips=trusted_proxies,
        timeout_graceful_shutdown=STOP_WAIT_SECONDS,
    )
    log.info("listening", extra={"url": url_of(listener)})
    # Collecting would otherwise walk every module again and again.
    gc.freeze()
    uvicorn.Server(config).run([listener])
