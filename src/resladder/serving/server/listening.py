"""Running the routes on a port."""

import socket

import uvicorn

from resladder.errors import BadInput
from resladder.serving.server.live import Live
from resladder.serving.server.routes import make_app


def listen(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(live: Live) -> uvicorn.Server:
    """On SIGTERM it stops listening, and finishes the requests that it has."""
    config = uvicorn.Config(make_app(live), log_level="warning", lifespan="off", ws="none")
    return uvicorn.Server(config)
