"""A loopback proxy that makes a nearby server answer like a distant one."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from stack.process import HOST

METHODS = (b"GET /", b"HEAD /")


def relay(source: socket.socket, sink: socket.socket, delay: float) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):  # Either side may hang up at any time.
        while data := source.recv(1 << 20):
            if delay and data.startswith(METHODS):
                time.sleep(delay)
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def delayed(endpoint: str, seconds: float) -> Iterator[str]:
    """Yields an endpoint that holds back each read request to the given one, which is local."""
    port = int(endpoint.rpartition(":")[2])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, port)) as server:
                threading.Thread(target=relay, args=(server, self.request, 0), daemon=True).start()
                relay(self.request, server, seconds)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 256

    with Server((HOST, 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()
