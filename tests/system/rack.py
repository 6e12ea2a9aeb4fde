"""The arrangement that most tests use: host0 sends to host1 through tor0."""
from typing import Any, Callable, Optional

from harness.daemon import Daemon, Settings
from harness.lab import Lab, Link
from harness.process import Word
from harness.scenario import table
from harness.topology import SUBNETS, host, stream, tor

KIB, MIB = 1 << 10, 1 << 20
# A loaded machine may take long to start a peer, and that is not what is being tested.
PATIENT: Settings = {"rnic.connect_timeout": "100s"}


def assert_delivered(sender: Daemon, count: int, size: int) -> None:
    summary = sender.finish()
    result = summary["workloads"]["bulk"]
    expected = {"messages": count, "completed": count, "failed": 0, "bytes": count * size, "corrupt_bytes": 0}
    assert {key: result[key] for key in expected} == expected
    assert summary["ok"] is True
    assert summary["rnic"]["icrc_errors"] == 0


def loss(port: str, probability: float, direction: str = "out") -> Settings:
    return table(f"fault.{port}_{direction}", kind="loss", port=port, direction=direction, probability=probability)


class Rack:
    def __init__(self, lab: Lab, version: int = 4, make_link: Optional[Callable[[], Link]] = None) -> None:
        self._lab, self._version = lab, version
        self._subnet = SUBNETS[version][0]
        self.links = [(make_link or lab.memif)() for _ in range(2)]

    def start_switch(self, settings: Settings = {}, *flags: Word) -> Daemon:
        devices = (link.server for link in self.links)
        return self._lab.switch("tor0", tor(0, self._version, *devices) | settings, *flags).wait_until_polling()

    def start_receiver(self, settings: Settings = {}, *flags: Word) -> Daemon:
        return self._lab.rnic("host1", host(self.links[1].client, self._subnet, 11) | settings, *flags)

    def start_sender(self, settings: Settings = {}, **workload: Any) -> Daemon:
        return self._lab.rnic("host0", host(self.links[0].client, self._subnet, 10) | PATIENT | settings
                              | stream(self._subnet.host(11), **workload))

    def transfer(self, count: int = 20, size: int = 256 * KIB, settings: Settings = {}, **workload: Any) -> Daemon:
        """Runs a sender to its end, and checks that every byte arrived."""
        sender = self.start_sender(settings, count=count, size=size, **workload)
        assert_delivered(sender, count, size)
        return sender
