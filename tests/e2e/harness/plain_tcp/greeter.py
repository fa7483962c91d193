"""A server that speaks first, and speaks again once its client has closed its half."""

import contextlib
import socket
import threading


class Greeter(contextlib.AbstractContextManager):
    def __init__(self, address="127.0.0.1", port=0, greeting=b"hello, "):
        self._listener = socket.create_server(
            (address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        self.greeting = greeting
        self.port = self._listener.getsockname()[1]
        self.count = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *unused):
        self.close()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                self.count += 1
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock):
        with sock, sock.makefile("rb") as reader, contextlib.suppress(OSError):
            sock.sendall(self.greeting)
            sock.sendall(b"you said " + reader.read())
