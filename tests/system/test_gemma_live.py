"""Gemma in real processes. The source's uplinks are slow, so a flow keeps leaving its own queue for the other one."""
import pytest

from harness.scenario import table
from system.rack import KIB
from system.two_racks import TWO_CPUS, Fabric

SIZE = 256 * KIB


def gemma_fabric(lab, ack_timeout, hold_timeout, lcores=1):
    fabric = Fabric(lab, table("rnic", recovery="gbn", ack_timeout=ack_timeout))
    # With marks the sender would slow down, and the queue would go.
    for settings in fabric.settings.values():
        settings |= {"switch.load_balancer": "gemma", "switch.gemma.hold_timeout": hold_timeout,
                     "switch.ecn.enabled": False}
    fabric.settings["tor0"] |= {"port.up0.rate": "20Mbps", "port.up1.rate": "20Mbps"}
    if lcores == 2:
        fabric.give_uplinks_their_own_lcore()
    return fabric


@pytest.mark.parametrize("lcores", [1, pytest.param(2, marks=TWO_CPUS)])
@pytest.mark.lcores
def test_a_flow_moves_and_its_receiver_sees_order(lab, lcores):
    # A process that loses its CPU must not look like a lost packet.
    summaries = gemma_fabric(lab, ack_timeout="30s", hold_timeout="30s", lcores=lcores).transfer(8, SIZE)

    source, destination = summaries["tor0"]["switch"], summaries["tor1"]["switch"]
    assert source["reroutes"] > 1 and source["unanswered_moves"] == 0
    assert destination["held_packets"] > 0
    assert (destination["hold_timeouts"], destination["hold_queues_in_use"]) == (0, 0)
    for spine in ("spine0", "spine1"):
        assert summaries[spine]["switch"]["control_frames"] > 0
    assert (summaries["host1"]["rnic"]["naks_sent"], summaries["host1"]["rnic"]["out_of_sequence_packets"]) == (0, 0)
    assert summaries["host0"]["rnic"]["retransmitted_packets"] == 0


@pytest.mark.parametrize("victim", ["tor0", "tor1"])
def test_a_restarted_tor_leaves_no_flow_stuck(lab, victim):
    fabric = gemma_fabric(lab, ack_timeout="1s", hold_timeout="200ms")
    fabric.settings["spine0"] |= {"capture.down.port": "right0"}
    fabric.settings["spine1"] |= {"capture.down.port": "right0"}
    captures = [lab.folder / f"out/{spine}/down.pcap" for spine in ("spine0", "spine1")]

    def restart(sender):
        sender.wait_until(lambda: all(each.exists() and each.stat().st_size > 32 * KIB for each in captures),
                          "data on both paths")
        fabric.nodes[victim].kill()
        fabric.start_switches(victim)

    summaries = fabric.transfer(24, SIZE, meanwhile=restart)

    assert summaries["host0"]["rnic"]["retransmitted_packets"] > 0
    # The victim's counters are those of its second life.
    assert summaries["tor0"]["switch"]["reroutes"] > 0 and summaries["tor1"]["switch"]["held_packets"] > 0
    assert summaries["tor1"]["switch"]["hold_queues_in_use"] == 0
