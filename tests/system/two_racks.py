"""A fabric of real processes: host0 - tor0 - two spines - tor1 - host1, over memif."""
from typing import Any, Callable

import pytest

from harness import CPUS
from harness.daemon import Daemon, Settings
from harness.lab import Lab
from harness.scenario import table
from harness.topology import SUBNETS, TOR_MACS, Subnet, host, stream, tor
from system.rack import PATIENT, assert_delivered

SUBNET = SUBNETS[4]
SPINE_MACS = ("02:00:00:00:10:00", "02:00:00:00:11:00")
TWO_CPUS = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def fabric_ports(name: str, subnet: Subnet, peers: list[tuple[str, str]]) -> Settings:
    """Ports NAME0, NAME1... for these devices and MACs, and a route over them all."""
    settings = table(f"route.{name}", prefix=subnet.prefix, ports=[f"{name}{n}" for n in range(len(peers))])
    for n, (device, mac) in enumerate(peers):
        settings |= table(f"port.{name}{n}", role="fabric", device=device, peer_mac=mac)
    return settings


def ports_of(settings: Settings) -> list[str]:
    return [key.split(".")[1] for key in settings if key.endswith(".device")]


def on_two_lcores(settings: Settings) -> Settings:
    """Each port that the settings have gets two queues. An RNIC's has them by default."""
    return settings | {"dpdk.lcores": CPUS[-2:]} | {f"port.{port}.queues": 2 for port in ports_of(settings)}


class Fabric:
    """Each spine has one link to tor0, and `links_down` to tor1. Change `settings` before the transfer."""

    def __init__(self, lab: Lab, nic: Settings, links_down: int = 1) -> None:
        self._lab, self._nic = lab, nic
        self.nodes: dict[str, Daemon] = {}
        self._host_links = [lab.memif(), lab.memif()]
        self.settings: dict[str, Settings] = {f"spine{n}": {"switch.mac": mac} for n, mac in enumerate(SPINE_MACS)}
        for side, count in enumerate((1, links_down)):
            uplinks = []
            for spine, mac in enumerate(SPINE_MACS):
                links = [lab.memif() for _ in range(count)]
                uplinks += [(link.client, mac) for link in links]
                self.settings[f"spine{spine}"] |= fabric_ports(("left", "right")[side], SUBNET[side],
                                                               [(link.server, TOR_MACS[side]) for link in links])
            self.settings[f"tor{side}"] = (tor(side, 4, self._host_links[side].server)
                                           | fabric_ports("up", SUBNET[1 - side], uplinks))

    def set_on_tors(self, settings: Settings) -> None:
        for name in ("tor0", "tor1"):
            self.settings[name] |= settings

    def give_uplinks_their_own_lcore(self) -> None:
        for settings in (self.settings["tor0"], self.settings["tor1"]):
            settings |= {f"port.{port}.lcore": CPUS[port != "host0"] for port in ports_of(settings)}

    def start_switches(self, *names: str) -> None:
        self.nodes |= {name: self._lab.switch(name, self.settings[name]) for name in names}
        for name in names:
            self.nodes[name].wait_until_polling()

    def wait_for_trunks(self) -> None:
        """A link that is up from the start is not logged, so the spines must have been started first."""
        for name in ("spine0", "spine1"):
            for port in ports_of(self.settings[name]):
                self.nodes[name].wait_for_output(f"port {port}: link up")

    def transfer(self, count: int, size: int, meanwhile: Callable[[Daemon], None] = lambda sender: None,
                 **workload: Any) -> dict[str, Any]:
        """Checks every byte, and gives the summaries by node."""
        self.start_switches("spine0", "spine1")
        self.start_switches("tor0", "tor1")
        self.nodes["host1"] = self._lab.rnic("host1", host(self._host_links[1].client, SUBNET[1], 11) | self._nic)
        self.wait_for_trunks()
        sender = self._lab.rnic("host0", host(self._host_links[0].client, SUBNET[0], 10) | self._nic | PATIENT
                                | stream(SUBNET[1].host(11), count=count, size=size, **workload))
        meanwhile(sender)
        assert_delivered(sender, count, size)
        summaries = {name: node.shut_down() for name, node in reversed(self.nodes.items())}
        assert summaries["host1"]["rnic"]["icrc_errors"] == 0
        return summaries | {"host0": sender.summary}
