"""Headless Chromium, driven through its debugging pipe."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --remote-debugging-pipe""".split()  # noqa: SIM905
ON_ITS_DESCRIPTORS = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]


class Tab:
    def __init__(self, process):
        self.process, self.session, self.sent, self.unread, self.events = process, {}, 0, b"", []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self.receive()).get("id") != self.sent:
            pass
        return reply["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path, width=1200, scheme="light"):
        """Load a file afresh, with no view in its address."""
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])
        self.load("Page.navigate", url=Path(path).resolve().as_uri())

    def load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def reload(self):
        assert self.complaints == []
        self.load("Page.reload")

    def back(self):
        self.run("new Promise(done => { onpopstate = () => setTimeout(done); history.back() })")

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, text="\r" * (key == "Enter"))

    def in_sight(self, selector):
        """Tell whether the first match is on screen, and hidden by no box that scrolls."""
        return self.run(f"""{{
            const node = document.querySelector({json.dumps(selector)});
            const box = node.getClientRects()[0];
            node.contains(document.elementFromPoint(box.left + 2, box.top + box.height / 2)) }}""")

    def run(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.run(f"[...{found}].map(node => node.textContent)")

    def click(self, selector):
        """Click every match, and let the page answer."""
        found = f"document.querySelectorAll({json.dumps(selector)})"
        self.run(f"{found}.forEach(node => node.click()); new Promise(done => setTimeout(done, 9))")

    def fill(self, selector, value):
        field = f"document.querySelector({json.dumps(selector)})"
        self.run(f"{field}.value = {json.dumps(value)}")
        self.run(f"['input', 'change'].forEach(name => {field}.dispatchEvent(new Event(name)))")

    @property
    def complaints(self):
        """Script errors, breaches of the page's policy, and requests beyond the file itself."""
        errors = self.seen("Runtime.exceptionThrown", "Log.entryAdded")
        requests = self.seen("Network.requestWillBeSent")[1:]
        return errors + [one for one in requests if "'url': 'data:" not in str(one)]


@contextmanager
def open_tab():
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            [*ON_ITS_DESCRIPTORS, CHROMIUM, *FLAGS, *as_root, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield Tab(process)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
