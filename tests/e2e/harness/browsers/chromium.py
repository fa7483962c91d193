"""Debian's Chromium, driven by the DevTools protocol over a pair of pipes."""

import base64
import json
import os
import select
import subprocess

from ..process import clean_environment
from .page import START_PATIENCE, Page


class Chromium(Page):
    """One tab. `complaints` lists what the page logged as an error, or threw."""

    def __init__(self, home):
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        self._pending = b""
        self._last_id = 0
        self._session = {}
        self._target = None
        self.complaints = []
        self._process = subprocess.Popen(
            # Chromium wants the pipes as 3 and 4, and the shell can put them there.
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh",
             "chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server",
             "--remote-debugging-pipe", f"--user-data-dir={home / 'profile'}",
             *(["--no-sandbox"] if os.geteuid() == 0 else [])],
            env=clean_environment(home), stdin=commands, stdout=replies, stderr=subprocess.DEVNULL)
        os.close(commands)
        os.close(replies)

    def open(self, url, width=1280, height=800):
        """Opens URL in a new tab, which takes the place of the last."""
        self._session = {}
        if self._target:
            self.send("Target.closeTarget", **self._target)
        target = self._target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        self.send("Log.enable")
        self.send("Runtime.enable")
        self.resize(width, height)
        self.send("Page.navigate", url=url)

    def resize(self, width, height):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=width < 600)

    def prefer(self, scheme):
        self.send("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def send(self, method, **params):
        self._last_id += 1
        command = {"id": self._last_id, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            if message.get("method") in ("Log.entryAdded", "Runtime.exceptionThrown"):
                self.complaints.append(message["params"])
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._pending:
            assert select.select([self._replies], [], [], START_PATIENCE)[0], "Chromium is silent"
            block = os.read(self._replies, 1 << 16)
            assert block, "Chromium has exited"
            self._pending += block
        message, _, self._pending = self._pending.partition(b"\0")
        return json.loads(message)

    def evaluate(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def click_at(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, x=x, y=y)

    def press(self, key):
        code, text = {"Tab": (9, ""), "Enter": (13, "\r"), "Escape": (27, "")}[key]
        self.send("Input.dispatchKeyEvent", type="keyDown", key=key, text=text,
                  windowsVirtualKeyCode=code)
        self.send("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def close(self):
        """Chromium ends when its pipe does."""
        os.close(self._commands)
        try:
            self._process.wait(START_PATIENCE)
        finally:
            self._process.kill()
            os.close(self._replies)
