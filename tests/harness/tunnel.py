"""A server of raw sockets, and a proxy for `HTTPS_PROXY`."""

import contextlib
import select
import socket
import socketserver
import threading


@contextlib.contextmanager
def serving(handle):
    """A server that gives each connection's socket to `handle`."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda connection, *_: handle(connection)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@contextlib.contextmanager
def tunnelling(ports):
    """A proxy that leads from each of these ports, on any host, to a local one. Gives its own port, and the requests."""
    requests = []

    def tunnel(client):
        requests.append(request := client.recv(65536).decode())
        port = next(local for named, local in ports.items() if f":{named} " in request)
        with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(OSError):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)

    with serving(tunnel) as port:
        yield port, requests
