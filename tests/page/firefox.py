"""Firefox's two remote protocols. Debian has no geckodriver, which would put Selenium's commands into them."""
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import websocket

PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "dom.events.testing.asyncClipboard": True,
    "dom.w3c_touch_events.enabled": 1,
    # These spare it processes that the tests never use.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}

# Marionette's names for Selenium's commands, which have the same parameters.
COMMANDS = {
    "get": "Navigate", "goBack": "Back", "refresh": "Refresh", "getTitle": "GetTitle", "getCurrentUrl": "GetCurrentURL",
    "findElement": "FindElement", "findElements": "FindElements", "findChildElements": "FindElements",
    "w3cExecuteScript": "ExecuteScript", "actions": "PerformActions", "clickElement": "ElementClick",
    "sendKeysToElement": "ElementSendKeys", "getElementText": "GetElementText", "getElementRect": "GetElementRect",
    "getElementTagName": "GetElementTagName", "getElementValueOfCssProperty": "GetElementCSSValue",
    "getElementAttribute": "GetElementAttribute", "getElementProperty": "GetElementProperty",
    "isElementSelected": "IsElementSelected", "isElementEnabled": "IsElementEnabled",
    "w3cGetCurrentWindowHandle": "GetWindowHandle",
}


class Connection:
    """What Selenium takes for its command executor. It starts a headless Firefox with a new profile."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        profile = Path(self.folder.name)
        (profile / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                                 for name, value in PREFERENCES.items()))
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--remote-debugging-port", "0", "--profile", profile],
            env={**os.environ, "HOME": str(profile)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
        while not (port.exists() and port.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise RuntimeError("Firefox did not start")
            time.sleep(0.05)
        self.stream = socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=120).makefile("rwb")
        self.receive()
        self.events = []

    def receive(self):
        """A message is its length, a colon, and JSON."""
        digits = b""
        while (byte := self.stream.read(1)).isdigit():
            digits += byte
        return json.loads(self.stream.read(int(digits)))

    def marionette(self, command, parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            return {"status": error["error"], "value": error}
        return result if isinstance(result, dict) and "value" in result else {"value": result}

    def bidi(self, method, **parameters):
        """WebDriver BiDi has the viewport, the console and the requests. Events that come first are kept."""
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv()))["type"] == "event":
            self.events.append(message)
        assert message["type"] == "success", message

    def execute(self, command, parameters):
        if command == "newSession":
            answer = self.marionette("WebDriver:NewSession", {"webSocketUrl": True})
            self.socket = websocket.create_connection(
                answer["value"]["capabilities"]["webSocketUrl"], timeout=120, suppress_origin=True, http_no_proxy=["127.0.0.1"])
            return answer
        if command == "quit":
            return {"value": None}
        if command == "findChildElements":
            parameters["element"] = parameters["id"]
        return self.marionette(f"WebDriver:{COMMANDS[command]}", parameters)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.folder.cleanup()
