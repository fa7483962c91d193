"""Debian's Redis, until an ExitStack closes."""

import contextlib
import socket
import subprocess

from harness import wait_for


def start_redis(stack, directory, name, address, port):
    server = stack.enter_context(subprocess.Popen(
        ["redis-server", "--bind", address, "--port", str(port), "--dbfilename", name, "--save", "",
         "--protected-mode", "no"], cwd=directory, stdout=subprocess.DEVNULL))
    stack.callback(server.kill)

    def answers():
        with contextlib.suppress(OSError), socket.create_connection((address, port)):
            return True
    wait_for(answers, "Redis")
