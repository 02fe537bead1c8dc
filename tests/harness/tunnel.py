"""A server of raw sockets, a proxy for `HTTPS_PROXY`, and certificates for the hosts behind it."""

import contextlib
import select
import socket
import socketserver
import ssl
import threading

import trustme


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


def certified(folder, *hosts):
    """A server's side of TLS for these hosts. The root that vouches for it is written to `ca.pem`."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*hosts).configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return context
