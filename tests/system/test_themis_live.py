"""Themis and adaptive routing in real processes: host0 - tor0 - two spines - tor1 - host1, over memif."""
import os
from pathlib import Path

import pytest

from harness import CPUS
from harness.scenario import table
from harness.topology import SUBNETS, TOR_MACS, host, stream, tor
from system.feedback import roce_in
from system.judges import assert_icrcs_are_valid, assert_tshark_accepts
from system.rack import KIB, PATIENT, assert_delivered

SUBNET = SUBNETS[4]
SPINE_MACS = ("02:00:00:00:10:00", "02:00:00:00:11:00")
# A process that loses its CPU must not look like a lost packet.
NIC = {"rnic.recovery": "nic-sr", "rnic.path_mtu": 1024, "rnic.first_psn": 0, "rnic.ack_timeout": "2s"}
MESSAGES, PACKETS_EACH = 32, 16
TWO_CPUS = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


def fabric_ports(name, subnet, peers):
    """Ports NAME0, NAME1... for these devices and MACs, and a route over them all."""
    settings = table(f"route.{name}", prefix=subnet.prefix, ports=[f"{name}{n}" for n in range(len(peers))])
    for n, (device, mac) in enumerate(peers):
        settings |= table(f"port.{name}{n}", role="fabric", device=device, peer_mac=mac)
    return settings


def ports_of(settings):
    return [key.split(".")[1] for key in settings if key.endswith(".device")]


class Fabric:
    """Each spine has one link to tor0, and `links_down` to tor1. Change `settings` before the transfer."""

    def __init__(self, lab, links_down=1):
        self._lab = lab
        self._host_links = [lab.memif(), lab.memif()]
        self.settings = {f"spine{n}": {"switch.mac": mac} for n, mac in enumerate(SPINE_MACS)}
        for side, count in enumerate((1, links_down)):
            uplinks = []
            for spine, mac in enumerate(SPINE_MACS):
                links = [lab.memif() for _ in range(count)]
                uplinks += [(link.client, mac) for link in links]
                self.settings[f"spine{spine}"] |= fabric_ports(("left", "right")[side], SUBNET[side],
                                                               [(link.server, TOR_MACS[side]) for link in links])
            self.settings[f"tor{side}"] = (tor(side, 4, self._host_links[side].server)
                                           | fabric_ports("up", SUBNET[1 - side], uplinks))

    def set_on_tors(self, settings):
        for name in ("tor0", "tor1"):
            self.settings[name] |= settings

    def give_uplinks_their_own_lcore(self):
        for settings in (self.settings["tor0"], self.settings["tor1"]):
            settings |= {f"port.{port}.lcore": CPUS[port != "host0"] for port in ports_of(settings)}

    def transfer(self, count, size, **workload):
        """Checks every byte, and gives the summaries by node."""
        def start(*names):
            started = {name: self._lab.switch(name, self.settings[name]) for name in names}
            return {name: switch.wait_until_polling() for name, switch in started.items()}

        # A link that is up from the start is not logged, so the spines come first and see theirs come up.
        spines = start("spine0", "spine1")
        nodes = spines | start("tor0", "tor1")
        nodes["host1"] = self._lab.rnic("host1", host(self._host_links[1].client, SUBNET[1], 11) | NIC)
        for name, spine in spines.items():
            for port in ports_of(self.settings[name]):
                spine.wait_for_output(f"port {port}: link up")
        sender = self._lab.rnic("host0", host(self._host_links[0].client, SUBNET[0], 10) | NIC | PATIENT
                                | stream(SUBNET[1].host(11), count=count, size=size, **workload))
        assert_delivered(sender, count, size)
        summaries = {name: node.shut_down() for name, node in reversed(nodes.items())}
        assert summaries["host1"]["rnic"]["icrc_errors"] == 0
        return summaries | {"host0": sender.summary}


def slow_and_lossy(paths):
    """Every other message loses its first packets on the slow path, so their NAK comes before any proof of that."""
    lost = [message * PACKETS_EACH + n for message in range(1, MESSAGES, 2) for n in range(paths)]
    return (table("fault.lossy", kind="drop", port="left0", direction="in", match="data", psn=lost)
            | table("fault.slow", kind="delay", port="left0", direction="in", match="data", by="20ms"))


def waited_for_proof(nak, below, paths):
    """Whether the receiver's own NAK came before all later packets of that path, and this one after the first."""
    own = [each.time_ns for each in below if each.is_nak and each.psn == nak.psn]
    proof = [each.time_ns for each in below if each.is_data and each.psn > nak.psn
             and (each.psn - nak.psn) % paths == 0]
    return bool(own and proof) and own[0] < proof[0] and own[0] + 1_000_000 < nak.time_ns


@pytest.mark.parametrize("mode, lcores", [("uplink", 1), pytest.param("uplink", 2, marks=TWO_CPUS), ("source-port", 1)])
def test_naks_are_blocked_and_generated(lab, mode, lcores):
    paths = 4 if mode == "source-port" else 2
    fabric = Fabric(lab, links_down=paths // 2)
    fabric.set_on_tors({"switch.load_balancer": "themis"}
                       | table("switch.themis", mode=mode, paths=paths, tail_timeout="500ms"))
    if lcores == 2:
        fabric.give_uplinks_their_own_lcore()
    fabric.settings["spine1"] |= slow_and_lossy(paths)
    ports = ports_of(fabric.settings["tor1"])
    fabric.settings["tor1"] |= {f"capture.{port}.port": port for port in ports}

    summaries = fabric.transfer(MESSAGES, PACKETS_EACH * KIB, depth=1)

    captures = [lab.folder / f"out/tor1/{port}.pcap" for port in ports]
    below, above = roce_in(captures[0]), roce_in(*captures[1:])
    from_receiver, to_sender = ([each for each in side if each.is_nak] for side in (below, above))
    counters = summaries["tor1"]["switch"]
    assert summaries["spine1"]["switch"]["drops"]["fault"] >= MESSAGES // 2
    assert summaries["tor0"]["switch"]["sprayed_packets"] >= MESSAGES * PACKETS_EACH
    assert counters["naks_unjudged"] == 0
    assert len(from_receiver) == counters["naks_passed"] + counters["naks_blocked"]
    assert len(to_sender) == counters["naks_passed"] + counters["naks_generated"]

    assert {nak.psn for nak in from_receiver} - {nak.psn for nak in to_sender}, "no NAK was blocked"
    assert counters["naks_generated"] > counters["naks_generated_by_timer"]
    assert any(waited_for_proof(nak, below, paths) for nak in to_sender), "no NAK was generated"
    assert {nak.likeness() for nak in to_sender} <= {each.likeness(hops=1) for each in below if each.is_feedback}

    lanes = {(each.psn % paths, each.source_port) for each in below if each.is_data}
    assert len(lanes) == paths
    assert len({port for _, port in lanes}) == (paths if mode == "source-port" else 1)

    for capture in captures[1:]:
        if any(each.is_nak for each in roce_in(capture)):
            assert_tshark_accepts(lab, capture)
    if test_data := os.environ.get("SPINDRIFT_TEST_DATA"):
        assert_icrcs_are_valid(lab, Path(test_data).resolve(), *captures)


@TWO_CPUS
def test_adaptive_routing_shuns_a_slow_uplink_of_another_lcore(lab):
    fabric = Fabric(lab)
    fabric.set_on_tors({"switch.load_balancer": "adaptive"})
    fabric.give_uplinks_their_own_lcore()
    fabric.settings["tor0"] |= {"port.up0.rate": "10Mbps", "port.up1.rate": "10Gbps"}

    ports = fabric.transfer(8, 256 * KIB)["tor0"]["nodes"]["tor0"]["ports"]

    assert 0 < ports["up0"]["tx_packets"] < ports["up1"]["tx_packets"] / 2
