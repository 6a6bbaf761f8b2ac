"""Headless Chromium, driven over its DevTools pipe."""

import base64
import itertools
import json
import os
import select
import subprocess

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe"
)


_KEY_CODES = {"Tab": 9, "Enter": 13}


class Browser:
    def __init__(self, program, profile):
        flags = [*FLAGS.split(), f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        # Chromium reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._ids, self._received, self._session = itertools.count(1), b"", {}
        self._events = []
        target = self._ask("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._ask("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self._ask(f"{domain}.enable")

    def open(self, path, width=1200, height=900, theme="light", scripts=True):
        self._ask("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self._ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self._ask("Emulation.setScriptExecutionDisabled", value=not scripts)
        self._events.clear()
        self._ask("Page.navigate", url=path.as_uri())
        while not self._heard("Page.loadEventFired"):
            self._events.append(self._receive())

    def evaluate(self, expression):
        answer = self._ask("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, what="innerText"):
        """A property of each visible element."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.filter(node => node.checkVisibility()).map(node => node.{what})")

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def type(self, selector, text):
        self.evaluate(f"{{const box = document.querySelector({json.dumps(selector)}); box.focus(); box.select()}}")
        self._ask("Input.insertText", text=text)

    def press(self, key):
        pressed = {"key": key, "windowsVirtualKeyCode": _KEY_CODES[key]}
        self._ask("Input.dispatchKeyEvent", type="keyDown", text="\r" if key == "Enter" else "", **pressed)
        self._ask("Input.dispatchKeyEvent", type="keyUp", **pressed)

    def tab_to(self, selector):
        for _ in range(100):
            self.press("Tab")
            if self.has_focus(selector):
                return
        raise AssertionError(f"the keyboard does not reach {selector}")

    def has_focus(self, selector):
        return self.evaluate(f"document.activeElement.matches({json.dumps(selector)})")

    def print(self):
        return base64.b64decode(self._ask("Page.printToPDF")["data"])

    def requests(self):
        urls = [event["request"]["url"] for event in self._heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def errors(self):
        """Exceptions, and anything that the page's security policy refused."""
        logged = [event for event in self._heard("Log.entryAdded") if event["entry"]["level"] == "error"]
        return self._heard("Runtime.exceptionThrown") + logged

    def close(self):
        with self._process:  # Chromium exits when its pipe is closed.
            self._process.stdin.close()
            try:
                self._process.wait(20)
            finally:
                self._process.kill()

    def _heard(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _ask(self, method, **params):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], 120)[0], "Chromium does not answer"
            data = self._process.stdout.read(2**20)
            assert data, "Chromium has exited"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)
