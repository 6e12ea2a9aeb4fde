"""A running spindrift-switch or spindrift-rnic, and its results."""
import json
import signal
from pathlib import Path
from typing import Any, Sequence

from harness.process import Process, Word

# A config, with keys spelt as for --set: {"port.eth0.address": "198.18.0.10/24"}.
Settings = dict[str, Any]

POLLING = r"polling"


def as_toml(settings: Settings) -> str:
    # JSON's strings, numbers, booleans and lists are also TOML's.
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())


class Daemon(Process):
    def __init__(self, name: str, command: Sequence[Word], folder: Path, environment: dict[str, str]) -> None:
        self._summary = folder / "out" / name / "summary.json"
        self._summary.unlink(missing_ok=True)
        super().__init__(name, command, folder, environment)

    @property
    def summary(self) -> Any:
        return json.loads(self._summary.read_text())

    @property
    def drops(self) -> dict[str, int]:
        """The reasons for which this switch dropped anything, with their counts."""
        return {reason: count for reason, count in self.summary["switch"]["drops"].items() if count}

    @property
    def drops_to_live_peers(self) -> dict[str, int]:
        """The same without frames for a peer that had left, as a late ACK, CNP or pause is."""
        return {reason: count for reason, count in self.drops.items() if reason != "link_down"}

    def wait_until_polling(self) -> "Daemon":
        self.wait_for_output(POLLING)
        return self

    def finish(self, status: int = 0) -> Any:
        """Waits for the daemon to end with this status and with every mbuf returned, and gives its summary."""
        assert self.wait() == status, f"{self.name} ended with status {self.status}, not {status}"
        leaked = self.summary["nodes"][self.name]["mbufs_leaked"]
        assert leaked == 0, f"{self.name} leaked {leaked} mbufs"
        return self.summary

    def shut_down(self, how: signal.Signals = signal.SIGTERM) -> Any:
        self.wait_until_polling()
        assert self.status is None, f"{self.name} ended by itself with status {self.status}"
        self.stop(how)
        return self.finish()
