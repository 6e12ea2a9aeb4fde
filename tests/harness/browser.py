"""Headless Chromium, driven by its DevTools protocol over a pair of pipes, so that it opens no port."""
import itertools
import json
import os
import select
import shutil
from pathlib import Path
from typing import Any

from harness.lab import Lab
from harness.process import PATIENCE_S

FLAGS = ("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage",
         # Nothing here needs an emulated GPU or a process for each page, and both are slow to start.
         "--disable-software-rasterizer",
         "--disable-features=BackForwardCache,SpareRendererForSitePerProcess,RenderDocument",
         # No name resolves, whatever a page or the browser itself asks for.
         "--host-resolver-rules=MAP * ~NOTFOUND")


class Browser:
    """One tab. It ends with its lab."""

    def __init__(self, lab: Lab) -> None:
        program = shutil.which("chromium")
        assert program, "chromium is not on PATH"
        pipes = [lab.folder / "to-browser", lab.folder / "from-browser"]
        for pipe in pipes:
            os.mkfifo(pipe)
        # Opened both ways, a named pipe does not wait for its other end.
        self._commands, self._replies = (open(pipe, "r+b", buffering=0) for pipe in pipes)
        self._process = lab.start("sh", "-c", 'exec "$@" 3<to-browser 4>from-browser', "sh", program, *FLAGS,
                                  f"--user-data-dir={lab.folder / 'profile'}",
                                  *(["--no-sandbox"] if os.geteuid() == 0 else []))
        self._unread = b""
        self._serial = itertools.count(1)
        self._events: list[Any] = []
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1280, height=900, deviceScaleFactor=1, mobile=False)

    def close(self) -> None:
        """Chromium ends when its commands do."""
        self._commands.close()
        self._process.wait()
        self._replies.close()

    def _receive(self) -> Any:
        while b"\0" not in self._unread:
            self._process.wait_until(lambda: select.select([self._replies], [], [], PATIENCE_S / 100)[0], "a reply")
            self._unread += self._replies.read(1 << 20)
        text, self._unread = self._unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        serial = next(self._serial)
        command = {"id": serial, "method": method, "params": parameters, **self._session}
        self._commands.write(json.dumps(command).encode() + b"\0")
        while (reply := self._receive()).get("id") != serial:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, page: Path) -> None:
        self._load("Page.navigate", url=page.as_uri())

    def reload(self) -> None:
        self._load("Page.reload")

    def go_back(self) -> None:
        history = self.call("Page.getNavigationHistory")
        self._load("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def _load(self, method: str, **parameters: Any) -> None:
        self._events.clear()
        self.call(method, **parameters)
        while not self._seen("Page.loadEventFired"):
            self._receive()

    def _seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event["method"] == method]

    def complaints(self) -> list[str]:
        """All that has reached the console since the page was opened."""
        self.evaluate("new Promise(requestAnimationFrame)")
        methods = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [json.dumps(event) for method in methods for event in self._seen(method)]

    def requests(self) -> list[str]:
        """The addresses asked for since then, with the page's own."""
        urls = (event["request"]["url"] for event in self._seen("Network.requestWillBeSent"))
        return [url for url in urls if not url.startswith("data:")]
