"""Plays frames into a switch on pcap ports, and collects what leaves each port."""
from pathlib import Path
from typing import Any, Callable, Sequence

from harness.daemon import Daemon, Settings
from harness.frames import read_capture, write_capture
from harness.lab import Lab


class PcapPorts:
    def __init__(self, lab: Lab, **inputs: Sequence[Any]) -> None:
        self._lab = lab
        self.settings: Settings = {}
        for n, (port, frames) in enumerate(inputs.items()):
            source = write_capture(lab.folder / f"{port}.in.pcap", frames)
            self.settings[f"port.{port}.device"] = f"net_pcap{n},rx_pcap={source},tx_pcap={self.capture(port)}"

    def capture(self, port: str) -> Path:
        return self._lab.folder / f"{port}.out.pcap"

    def sent(self, port: str) -> list[bytes]:
        capture = self.capture(port)
        return read_capture(capture) if capture.stat().st_size else []

    def play(self, settings: Settings, until: Callable[[], bool]) -> Daemon:
        """Runs the switch until the condition holds, which it should once the last frame is through."""
        switch = self._lab.switch("tor0", self.settings | settings).wait_until_polling()
        switch.wait_until(until, "the last frame to come through")
        switch.shut_down()
        return switch
