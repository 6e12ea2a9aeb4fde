"""Headless Chromium and Firefox, behind one interface. Neither resolves a name."""
import base64
import itertools
import json
import os
import select
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import websocket

from harness.lab import Lab
from harness.process import PATIENCE_S

DESKTOP_WIDTH = 1280
HEIGHT = 900
A4_CM = (21.0, 29.7)


def program(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


class Browser(ABC):
    """One tab. It ends with its lab. Both protocols have numbered commands, with events between their replies."""

    def __init__(self) -> None:
        self._serial = itertools.count(1)
        self._events: list[Any] = []

    @abstractmethod
    def _send(self, command: dict[str, Any]) -> None: ...

    @abstractmethod
    def _read(self) -> str | bytes: ...

    @abstractmethod
    def _console(self) -> list[Any]: ...

    @abstractmethod
    def _urls(self) -> list[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def evaluate(self, expression: str) -> Any: ...

    @abstractmethod
    def open(self, page: Path | str) -> None: ...

    @abstractmethod
    def reload(self) -> None: ...

    @abstractmethod
    def go_back(self) -> None: ...

    @abstractmethod
    def resize(self, width: int) -> None: ...

    @abstractmethod
    def press(self, key: str) -> None:
        """Tab or Enter, on the element that has the focus."""

    @abstractmethod
    def print_on_a4(self) -> bytes:
        """A PDF."""

    def _receive(self) -> Any:
        message = json.loads(self._read())
        if "method" in message:
            self._events.append(message)
        return message

    def call(self, method: str, **parameters: Any) -> Any:
        serial = next(self._serial)
        self._send({"id": serial, "method": method, "params": parameters})
        while (reply := self._receive()).get("id") != serial:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _load(self, event: str, method: str, **parameters: Any) -> None:
        self._events.clear()
        self.call(method, **parameters)
        while not self._seen(event):
            self._receive()

    def _seen(self, method: str) -> list[Any]:
        return [event["params"] for event in self._events if event["method"] == method]

    def settle(self) -> None:
        """Charts follow a new size one frame after they hear of it."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))")

    def complaints(self) -> list[str]:
        """All that has reached the console since the page was opened."""
        self.settle()
        return [json.dumps(event) for event in self._console()]

    def requests(self) -> list[str]:
        """The addresses asked for since then. Only Chromium tells of files, such as the page itself."""
        return [url for url in self._urls() if not url.startswith("data:")]


def url_of(page: Path | str) -> str:
    return page.as_uri() if isinstance(page, Path) else page


class Chromium(Browser):
    """Driven by its DevTools protocol over a pair of pipes, so that it opens no port."""

    FLAGS = ("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--disable-dev-shm-usage",
             # Nothing here needs an emulated GPU or a process for each page, and both are slow to start.
             "--disable-software-rasterizer",
             "--disable-features=BackForwardCache,SpareRendererForSitePerProcess,RenderDocument",
             "--host-resolver-rules=MAP * ~NOTFOUND")
    LOADED = "Page.loadEventFired"

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        pipes = [lab.folder / "to-browser", lab.folder / "from-browser"]
        for pipe in pipes:
            os.mkfifo(pipe)
        # Opened both ways, a named pipe does not wait for its other end.
        self._commands, self._replies = (open(pipe, "r+b", buffering=0) for pipe in pipes)
        self._process = lab.start("sh", "-c", 'exec "$@" 3<to-browser 4>from-browser', "sh", program("chromium"),
                                  *self.FLAGS, f"--user-data-dir={lab.folder / 'profile'}",
                                  *(["--no-sandbox"] if os.geteuid() == 0 else []))
        self._unread = b""
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(DESKTOP_WIDTH)

    def close(self) -> None:
        """It ends when its commands do."""
        self._commands.close()
        self._process.wait()
        self._replies.close()

    def _send(self, command: dict[str, Any]) -> None:
        self._commands.write(json.dumps(command | self._session).encode() + b"\0")

    def _read(self) -> bytes:
        while b"\0" not in self._unread:
            self._process.wait_until(lambda: select.select([self._replies], [], [], PATIENCE_S / 100)[0], "a reply")
            self._unread += self._replies.read(1 << 20)
        text, self._unread = self._unread.split(b"\0", 1)
        return text

    def _console(self) -> list[Any]:
        methods = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [event for method in methods for event in self._seen(method)]

    def _urls(self) -> list[str]:
        return [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def open(self, page: Path | str) -> None:
        self._load(self.LOADED, "Page.navigate", url=url_of(page))

    def reload(self) -> None:
        self._load(self.LOADED, "Page.reload")

    def go_back(self) -> None:
        history = self.call("Page.getNavigationHistory")
        self._load(self.LOADED, "Page.navigateToHistoryEntry",
                   entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def resize(self, width: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=HEIGHT, deviceScaleFactor=1, mobile=False)

    def press(self, key: str) -> None:
        code, text = {"Tab": (9, ""), "Enter": (13, "\r")}[key]
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code, text=text)

    def print_on_a4(self) -> bytes:
        width, height = (length / 2.54 for length in A4_CM)
        return base64.b64decode(self.call("Page.printToPDF", paperWidth=width, paperHeight=height)["data"])


class Firefox(Browser):
    """Driven by WebDriver BiDi, on a loopback port that it picks."""

    PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5,
                   "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
                   # Back must load the page again, as it does in Chromium.
                   "browser.sessionhistory.max_total_viewers": 0,
                   # Spare processes are slow to start.
                   "dom.ipc.processPrelaunch.enabled": False, "browser.newtab.preload": False}
    LOADED = "browsingContext.load"

    def __init__(self, lab: Lab) -> None:
        super().__init__()
        profile = lab.folder / "profile"
        profile.mkdir()
        (profile / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                                                 for name, value in self.PREFERENCES.items()))
        self._process = lab.start("env", f"HOME={lab.folder}", program("firefox-esr"), "--headless", "--no-remote",
                                  "--profile", profile, "--remote-debugging-port", "0")
        url = self._process.wait_for_output(r"BiDi listening on (ws://127\.0\.0\.1:\d+)\n")[1]
        self._socket = websocket.create_connection(f"{url}/session", timeout=PATIENCE_S, suppress_origin=True,
                                                   http_no_proxy=["127.0.0.1"], skip_utf8_validation=True)
        self.call("session.new", capabilities={})
        self._tab = {"context": self.call("browsingContext.create", type="tab")["context"]}
        self.call("session.subscribe", events=[self.LOADED, "log.entryAdded", "network.beforeRequestSent"],
                  contexts=[self._tab["context"]])
        self.resize(DESKTOP_WIDTH)

    def close(self) -> None:
        self.call("browser.close")
        self._socket.shutdown()
        self._process.wait()

    def _send(self, command: dict[str, Any]) -> None:
        self._socket.send(json.dumps(command))

    def _read(self) -> bytes:
        return bytes(self._socket.recv_data()[1])

    def _console(self) -> list[Any]:
        return self._seen("log.entryAdded")

    def _urls(self) -> list[str]:
        return [event["request"]["url"] for event in self._seen("network.beforeRequestSent")]

    def evaluate(self, expression: str) -> Any:
        """As JSON, since BiDi's own form of a value is long."""
        reply = self.call("script.evaluate", target=self._tab, awaitPromise=True,
                          expression=f"Promise.resolve({expression}).then(value => JSON.stringify(value ?? null))")
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def open(self, page: Path | str) -> None:
        self._load(self.LOADED, "browsingContext.navigate", url=url_of(page), wait="complete", **self._tab)

    def reload(self) -> None:
        self._load(self.LOADED, "browsingContext.reload", wait="complete", **self._tab)

    def go_back(self) -> None:
        self._load(self.LOADED, "browsingContext.traverseHistory", delta=-1, **self._tab)

    def resize(self, width: int) -> None:
        self.call("browsingContext.setViewport", viewport={"width": width, "height": HEIGHT}, **self._tab)

    def press(self, key: str) -> None:
        value = {"Tab": "\ue004", "Enter": "\ue006"}[key]
        strokes = [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")]
        self.call("input.performActions", actions=[{"type": "key", "id": "keys", "actions": strokes}], **self._tab)

    def print_on_a4(self) -> bytes:
        page = dict(zip(("width", "height"), A4_CM))
        return base64.b64decode(self.call("browsingContext.print", page=page, shrinkToFit=False, **self._tab)["data"])
