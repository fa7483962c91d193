"""Debian's Firefox, driven by WebDriver BiDi."""

import base64
import json
import re
import subprocess

import websocket

from ..process import clean_environment
from ..wait import wait_for
from .page import START_PATIENCE, Page

# Whatever Firefox fetches for itself goes to a closed port on loopback.
PREFERENCES = {"network.proxy.type": 1, "network.proxy.http": "127.0.0.1",
               "network.proxy.http_port": 1, "network.proxy.ssl": "127.0.0.1",
               "network.proxy.ssl_port": 1, "network.proxy.failover_direct": False,
               "network.dns.disabled": True}


class Firefox(Page):
    """One tab. `complaints` lists what the page logged as an error, or threw."""

    def __init__(self, home):
        profile, log = home / "profile", home / "firefox.log"
        profile.mkdir()
        (profile / "user.js").write_text("".join(
            f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items()))
        with log.open("w") as output:
            self._process = subprocess.Popen(
                ["firefox-esr", "--headless", "--no-remote", "--profile", profile,
                 "--remote-debugging-port", "0"], env=clean_environment(home),
                stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self._last_id = 0
        self.complaints = []
        try:
            url = wait_for(lambda: re.search(r"listening on (ws://\S+)\n", log.read_text()),
                           "Firefox", START_PATIENCE)[1]
            self._socket = websocket.create_connection(f"{url}/session", START_PATIENCE,
                                                       suppress_origin=True)
            self.send("session.new", capabilities={})
            self.send("session.subscribe", events=["log.entryAdded"])
            self._context = self.send("browsingContext.create", type="tab")["context"]
        except BaseException:
            self.close()
            raise

    def send(self, method, **params):
        self._last_id += 1
        self._socket.send(json.dumps({"id": self._last_id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != self._last_id:
            if message["params"].get("level") == "error":
                self.complaints.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url, width=1280, height=800):
        self.send("browsingContext.setViewport", context=self._context,
                  viewport={"width": width, "height": height})
        self.send("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        reply = self.send("script.evaluate", expression=f"JSON.stringify(({expression}) ?? null)",
                          target={"context": self._context}, awaitPromise=False)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def click_at(self, x, y):
        steps = [{"type": "pointerMove", "x": x, "y": y}, {"type": "pointerDown", "button": 0},
                 {"type": "pointerUp", "button": 0}]
        self.send("input.performActions", context=self._context,
                  actions=[{"type": "pointer", "id": "mouse", "actions": steps}])

    def screenshot(self, path):
        picture = self.send("browsingContext.captureScreenshot", context=self._context)
        path.write_bytes(base64.b64decode(picture["data"]))

    def close(self):
        self._process.terminate()
        try:
            self._process.wait(START_PATIENCE)
        finally:
            self._process.kill()
