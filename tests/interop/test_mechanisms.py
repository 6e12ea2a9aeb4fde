"""Cepheus and Gemma serve RNICs that know nothing of them."""
import pytest

from harness.examples import MULTICAST_PACKETS, MULTICAST_RECEIVED, build_example
from harness.scenario import table
from harness.topology import SUBNETS, tor
from interop.guest import Guest
from interop.programs import check_rping
from interop.rnic_host import RnicHost
from system.two_racks import Fabric

GROUP = "198.19.0.1"


@pytest.mark.parametrize("source, is_lossy", [("rnic", False), ("rnic", True), ("guest", True)],
                         ids=["from_the_rnic", "from_the_rnic-lossy", "from_a_guest-lossy"])
def test_guests_receive_a_multicast_intact(lab, guests, source, is_lossy):
    pair, link, subnet = (guests.take(10), guests.take(11)), lab.memif(), SUBNETS[4][0]
    members = ", ".join(f'{{address = "{subnet.host(number)}", qpn = {kind.first_qpn}}}'
                        for number, kind in ((10, Guest), (11, Guest), (20, RnicHost)))
    faults = table("fault.f", kind="loss", port="host1", match="data", probability=0.01) if is_lossy else {}
    switch = lab.switch("tor0", tor(0, 4, pair[0].device, pair[1].device, link.server) | faults,
                        "--set", f"multicast.g.address={GROUP}", "--set", f"multicast.g.members=[{members}]")
    switch.wait_until_polling()
    rnic, program = RnicHost(lab, link.client, subnet), build_example("multicast", lab.folder)
    for guest in pair:
        guest.join(subnet)
    sender, *receivers = (rnic, *pair) if source == "rnic" else (*pair, rnic)

    for receiver in receivers:
        if receiver is rnic:
            rnic.serve(f"{program} receive {GROUP}", listening="has joined")
        else:
            receiver.serve(f"multicast receive {GROUP}", listening="grep -qs 'has joined' /tmp/server")
    sent = sender.attempt(f"{program if sender is rnic else 'multicast'} send {GROUP}")

    assert sent.status == 0, sent.output
    for receiver in receivers:
        received = receiver.result()
        assert received.status == 0 and MULTICAST_RECEIVED in received.output, received.output
    counters = switch.shut_down()["switch"]
    assert counters["multicast_copies"] >= 2 * MULTICAST_PACKETS
    if is_lossy:
        assert counters["drops"]["fault"] > 0 and pair[1].counter("out_of_seq_request") > 0


def test_gemma_moves_a_transfer_between_guests(lab, guests):
    pair, fabric = (guests.take(10), guests.take(11)), Fabric(lab, {})
    for settings in fabric.settings.values():
        # A process that loses its CPU must not look like a lost packet.
        settings |= {"switch.load_balancer": "gemma", **table("switch.gemma", threshold=2, hold_timeout="30s")}
    # Even a starved emulated CPU queues a packet at these uplinks, so a flow keeps leaving for the other one.
    # A whole burst sees the same queues, so a message must not fit in one.
    fabric.set_on_tors({"port.up0.rate": "1Mbps", "port.up1.rate": "1Mbps", "dpdk.burst": 8})
    for n, guest in enumerate(pair):
        fabric.settings[f"tor{n}"]["port.host0.device"] = guest.device
    fabric.start_switches("spine0", "spine1")
    fabric.start_switches("tor0", "tor1")
    fabric.wait_for_trunks()
    for guest, subnet in zip(pair, SUBNETS[4]):
        guest.join(subnet)

    check_rping(*pair, pings=10, size=30000)

    # The server's WRITEs go from tor1 to tor0.
    destination, source = (fabric.nodes[name].shut_down()["switch"] for name in ("tor0", "tor1"))
    assert source["reroutes"] > 1 and source["unanswered_moves"] == 0
    assert destination["held_packets"] > 0 and destination["hold_timeouts"] == 0
    assert [guest.counter("out_of_seq_request") for guest in pair] == [0, 0]
