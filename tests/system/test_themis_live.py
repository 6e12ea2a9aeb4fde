"""Themis and adaptive routing in real processes: host0 - tor0 - two spines - tor1 - host1, over memif."""
import os
from pathlib import Path

import pytest

from harness.scenario import table
from system.feedback import roce_in
from system.judges import assert_icrcs_are_valid, assert_tshark_accepts
from system.rack import KIB
from system.two_racks import TWO_CPUS, Fabric, ports_of

# A process that loses its CPU must not look like a lost packet.
NIC = {"rnic.recovery": "nic-sr", "rnic.path_mtu": 1024, "rnic.first_psn": 0, "rnic.ack_timeout": "2s"}
MESSAGES, PACKETS_EACH = 32, 16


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
@pytest.mark.lcores
def test_naks_are_blocked_and_generated(lab, mode, lcores):
    paths = 4 if mode == "source-port" else 2
    fabric = Fabric(lab, NIC, links_down=paths // 2)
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
    fabric = Fabric(lab, NIC)
    fabric.set_on_tors({"switch.load_balancer": "adaptive"})
    fabric.give_uplinks_their_own_lcore()
    fabric.settings["tor0"] |= {"port.up0.rate": "10Mbps", "port.up1.rate": "10Gbps"}

    ports = fabric.transfer(8, 256 * KIB)["tor0"]["nodes"]["tor0"]["ports"]

    assert 0 < ports["up0"]["tx_packets"] < ports["up1"]["tx_packets"] / 2
