"""A fabric of real processes in which host0 streams verified data to host1 without end. Guests come and go.

    host0, guest0 - tor0 - spine0, spine1 - tor1 - host1, guest1
"""
import time
from typing import Any, Callable

from harness import control
from harness.daemon import Daemon, Settings
from harness.lab import Lab
from harness.process import wait_until
from harness.scenario import table, workload
from harness.topology import host, stream
from system.rack import KIB, PATIENT
from system.two_racks import SUBNET, Fabric, on_two_lcores, ports_of

# By RNIC: its rack, and its number in that subnet.
PLACES = {"host0": (0, 10), "guest0": (0, 11), "host1": (1, 10), "guest1": (1, 11)}
# Slow, so that the pollers mostly sleep.
RATE = "10Mbps"
# By class: the operation of its stream, its DSCP, its load balancer and its recovery.
CLASSES = {"sprayed": ("write", 32, "themis", "nic-sr"), "moved": ("send", 34, "gemma", "gbn"),
           "hashed": ("read", 36, "ecmp", "fasr")}
QPS_EACH = 2
ENDLESS = {"size": 128 * KIB, "duration": "7d"}

NIC = table("rnic", path_mtu=4096, window=16, round_trip="5ms", scheduler="palos") | PATIENT
NIC["port.eth0.rate"] = RATE
SWITCH = (table("switch.themis", paths=2, ageing="1s", tail_timeout="50ms")
          | table("switch.gemma", threshold=8, hold_timeout="50ms"))
for name, (_, dscp, load_balancer, recovery) in CLASSES.items():
    NIC |= table(f"class.{name}", dscp=dscp, recovery=recovery) | table(f"tenant.{name}", weight=dscp)
    SWITCH |= table(f"class.{name}", dscp=dscp, load_balancer=load_balancer)


def with_short_rings(settings: Settings) -> Settings:
    """A ring becomes resident slot by slot, which on a slow link would look like growth for minutes."""
    return {key: f"{value},rsize=5" if key.endswith(".device") else value for key, value in settings.items()}


def streams_to(peer: str, **keys: Any) -> Settings:
    """One in each class."""
    rack, number = PLACES[peer]
    settings: Settings = {}
    for name, (op, *_) in CLASSES.items():
        settings |= stream(SUBNET[rack].host(number), f"{name}_to_{peer}", op=op, qps=QPS_EACH, depth=2,
                           tenant=name, **{"class": name}, **keys)
    return settings


def multicast_to(*peers: str, **keys: Any) -> Settings:
    addresses = [SUBNET[PLACES[peer][0]].host(PLACES[peer][1]) for peer in peers]
    return workload("broadcast", "multicast", to=addresses, depth=2, fallback=False, **keys)


def poll(condition: Callable[[], bool], what: str) -> None:
    """For a condition that asks a node, which costs a process each time."""
    def at_leisure() -> bool:
        time.sleep(0.05)
        return condition()
    wait_until(at_leisure, what)


class BusyFabric:
    def __init__(self, lab: Lab, lcores: int = 1) -> None:
        self.lab = lab
        self._spread: Callable[[Settings], Settings] = on_two_lcores if lcores == 2 else lambda same: same
        self._links = {name: lab.memif() for name in PLACES}
        self._switches = Fabric(lab, NIC)
        self.nodes = self._switches.nodes
        settings = self._switches.settings
        for rack in range(2):
            settings[f"tor{rack}"] |= {"port.host0.device": self._links[f"host{rack}"].server,
                                       "port.guest.device": self._links[f"guest{rack}"].server}
        for name, own in settings.items():
            rates = {f"port.{port}.rate": RATE for port in ports_of(own)}
            settings[name] = self._spread(with_short_rings(own)) | SWITCH | rates

        self._switches.start_switches("spine0", "spine1")
        self._switches.start_switches("tor0", "tor1")
        self.start_rnic("host1")
        self.start_rnic("guest1")
        # Its QPs outlast a flap, however slowly a loaded machine ends it.
        self.start_rnic("host0", streams_to("host1", **ENDLESS) | {"rnic.ack_timeout": "150ms"}).wait_until_polling()
        self._switches.wait_for_trunks()
        self.wait_for_progress()

    def start_switch(self, name: str) -> None:
        self._switches.start_switches(name)

    def start_rnic(self, name: str, settings: Settings = {}) -> Daemon:
        rack, number = PLACES[name]
        port = with_short_rings(host(self._links[name].client, SUBNET[rack], number))
        self.nodes[name] = self.lab.rnic(name, self._spread(port) | NIC | settings)
        return self.nodes[name]

    def wait_for_frames(self, switch: str, port: str, count: int) -> None:
        """Until so many more have come in by that port."""
        def received() -> int:
            return int(control.ports(self.lab, switch)[port]["rx_packets"])
        enough = received() + count
        poll(lambda: received() >= enough, f"{count} frames at {switch}'s port {port}")

    def wait_for_progress(self) -> None:
        """Until every QP of host0 has had more of its data acknowledged."""
        def acknowledged() -> dict[int, int]:
            qps = control.view(self.lab, "host0", "qps")
            assert not any(qp["failure"] for qp in qps) and len(qps) == len(CLASSES) * QPS_EACH, qps
            return {qp["qpn"]: qp["acknowledged_bytes"] for qp in qps}
        before = acknowledged()
        poll(lambda: all(count > before[qpn] for qpn, count in acknowledged().items()), "every QP to make progress")
