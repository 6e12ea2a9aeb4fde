"""More frames than a port, an lcore, a host or the mbufs can take: each loss is counted, and nothing stays broken."""
import pytest

from harness import CPUS, control
from harness.frames import roce_frame, write_capture
from harness.lab import Link
from harness.process import wait_until
from harness.scenario import table
from harness.topology import SUBNETS, TOR_MACS, host, tor
from system.rack import KIB, MIB, Rack, assert_delivered
from system.two_racks import TWO_CPUS

NEAR, FAR, _ = SUBNETS[4]
# Nothing holds this sender back.
RECKLESS = {"rnic.congestion_control": "none", "rnic.pfc.enabled": False, "rnic.window": 0}
MODEST = {"rnic.window": 16}


def fewest_mbufs(start, node):
    """The smallest pool that a daemon like this accepts, as its refusal of a smaller one says."""
    rings = table("dpdk", rx_descriptors=256, tx_descriptors=64)
    refused = start("refused", node | rings | {"dpdk.mbufs": 1024})
    return rings | {"dpdk.mbufs": int(refused.wait_for_output(r"need at least (\d+)")[1])}


def fewest_switch_mbufs(lab):
    return fewest_mbufs(lab.switch, tor(0, 4, lab.memif().server, lab.memif().server))


def fewest_rnic_mbufs(lab):
    return fewest_mbufs(lab.rnic, host(lab.memif().client, NEAR, 11))


class CountedRack:
    """A rack that keeps account of what host0 sends to host1, in packets of 1 KiB."""

    def __init__(self, lab, switch={}, receiver={}, links=None):
        self._lab, self._rack = lab, Rack(lab)
        self._rack.links = links or self._rack.links
        self._receiver = self._rack.start_receiver(receiver)
        self._switch = self._rack.start_switch(switch)
        self._data_packets = self._other_frames = 0
        wait_until(lambda: control.ports(lab, "tor0")["host1"]["link"] == "up", "host1's link")

    def send(self, settings, size, meanwhile=lambda: None):
        """Checks every byte."""
        sender = self._rack.start_sender(settings, count=1, size=size)
        meanwhile()
        assert_delivered(sender, 1, size)
        sent = sender.summary["rnic"]
        self._data_packets += sent["data_packets"]
        self._other_frames += sent["tx_packets"] - sent["data_packets"]

    def assert_recovered(self):
        """A modest transfer finds room everywhere."""
        def refused():
            return [control.counters(self._lab, node)["drops.buffer_full"] for node in ("tor0", "host1")]
        wait_until(lambda: not any(port["queued_bytes"] for port in control.ports(self._lab, "tor0").values()),
                   "the queues to drain")
        before = refused()
        self.send(MODEST, 128 * KIB)
        assert refused() == before

    def stop(self):
        """Checks that every packet went on or was dropped by name, and that no mbuf leaked. Gives both nodes."""
        switch = stop_balanced(self._switch)
        receiver = self._receiver.shut_down()["nodes"]["host1"]
        port = switch["ports"]["host1"]
        lost = port["priorities"][3]["buffer_full"] + port["device"]["fault_drops"]
        refused = receiver["duplicate_packets"] + receiver["out_of_sequence_packets"] + sum(receiver["drops"].values())
        # The few frames of CM and ARP can be among the drops too.
        assert 0 <= lost + refused + receiver["received_bytes"] // KIB - self._data_packets <= self._other_frames
        return switch, receiver


def stop_balanced(switch):
    node = switch.shut_down()["nodes"]["tor0"]
    # Injected faults act outside the counts of frames received and sent.
    dropped = sum(node["drops"].values()) - sum(port["device"]["fault_drops"] for port in node["ports"].values())
    assert node["rx_packets"] - node["link_control_frames"] == node["tx_packets"] - node["pause_frames"] + dropped
    return node


def overload_a_port(lab, switch, size):
    """The port crawls until the switch has dropped something, however slow the sender is."""
    rack = CountedRack(lab, switch | table("fault.slow", kind="rate", port="host1", rate="5Mbps"))

    def relieve():
        wait_until(lambda: control.counters(lab, "tor0")["drops.buffer_full"], "a drop")
        control.ctl(lab, "tor0", "unset", "fault.slow")
    rack.send(RECKLESS, size, meanwhile=relieve)
    rack.assert_recovered()
    return rack.stop()[0]


def test_a_sender_ignores_pauses(lab):
    switch = overload_a_port(lab, {"switch.buffer": "256KiB"}, 4 * MIB)

    assert switch["drops"]["buffer_full"] > 0 and switch["pause_frames"] > 0


def test_a_lossy_queue_runs_out_of_mbufs_before_bytes(lab):
    lossy = {"switch.buffer": "1GiB", "switch.pfc.enabled": False}
    switch = overload_a_port(lab, lossy | fewest_switch_mbufs(lab), MIB)

    assert switch["drops"]["buffer_full"] > 0 and switch["peak_buffer_bytes"] < MIB


@pytest.mark.parametrize("lcores", [1, pytest.param(2, marks=TWO_CPUS)])
@pytest.mark.lcores
def test_an_lcore_is_offered_more_than_it_can_read(lab, lcores):
    """A looping capture always has another burst. Its frames are for a slow port, on the last lcore."""
    frames = [roce_frame(TOR_MACS[1], TOR_MACS[0], NEAR.host(20), FAR.host(20), qpn=qpn) for qpn in range(256, 320)]
    flood = f"net_pcap0,rx_pcap={write_capture(lab.folder / 'flood.pcap', frames)},infinite_rx=1"
    routed = {"role": "fabric", "peer_mac": TOR_MACS[1]}
    rack = CountedRack(lab, {"dpdk.lcores": CPUS[:lcores], "switch.buffer": "1MiB", "switch.pfc.enabled": False}
                       | table("port.flood", device=flood, lcore=CPUS[0], **routed)
                       | table("port.sink", device="net_null0,no-rx=1", lcore=CPUS[lcores - 1], rate="100Mbps",
                               **routed)
                       | {"port.host0.lcore": CPUS[0], "port.host1.lcore": CPUS[0]}
                       | table("route.far", prefix=FAR.prefix, ports=["sink"]))

    rack.send(MODEST, 128 * KIB)
    control.ctl(lab, "tor0", "link", "flood", "down")
    rack.assert_recovered()

    switch, _ = rack.stop()
    assert switch["drops"]["buffer_full"] > 0 and switch["ports"]["sink"]["tx_packets"] > 0


def test_a_host_is_offered_more_than_its_rate(lab):
    rack = CountedRack(lab, receiver=table("rnic", host_rate="100Mbps", receive_buffer="64KiB")
                       | {"rnic.pfc.enabled": False})

    rack.send(RECKLESS, 256 * KIB)
    rack.assert_recovered()

    _, receiver = rack.stop()
    assert receiver["drops"]["buffer_full"] > 0


def test_a_switch_has_no_mbuf_left(lab):
    """Its buffer never takes the last mbufs, but a delay that is added later does. Of the virtual links that make
    their sender wait, only virtio-user counts a failure to get one."""
    vhost = lab.vhost()
    virtio_at_the_switch = Link(vhost.client, vhost.server, vhost.socket)
    rack = CountedRack(lab, fewest_switch_mbufs(lab), links=[virtio_at_the_switch, lab.memif()])
    control.ctl(lab, "tor0", "set", "fault.slow.kind=delay", "fault.slow.port=host1", "fault.slow.by=100ms",
                "fault.slow.match=data")

    rack.send(RECKLESS, 1400 * KIB)
    control.ctl(lab, "tor0", "unset", "fault.slow")
    rack.assert_recovered()

    switch, _ = rack.stop()
    assert switch["ports"]["host0"]["device"]["rx_no_mbuf"] > 0


def test_an_rnic_has_no_mbuf_left(lab):
    slow_host = {"rnic.host_rate": "50Mbps", "rnic.receive_buffer": "64MiB"}
    rack = CountedRack(lab, receiver=slow_host | fewest_rnic_mbufs(lab), links=[lab.memif(), lab.vhost()])

    rack.send(RECKLESS, 2 * MIB)
    rack.assert_recovered()

    _, receiver = rack.stop()
    assert receiver["ports"]["eth0"]["device"]["rx_no_mbuf"] > 0


def test_early_packets_leave_an_mbuf_for_the_one_that_they_wait_for(lab):
    """The packets of a SEND wait in their mbufs behind a hole, and more come than the pool has."""
    selective = {"rnic.recovery": "nic-sr", "rnic.first_psn": 0}
    rack = Rack(lab)
    switch = rack.start_switch(table("fault.hole", kind="drop", port="host1", match="data", psn=[0, 0]))
    receiver = rack.start_receiver(selective | fewest_rnic_mbufs(lab))

    rack.transfer(count=1, size=1400 * KIB, op="send", settings=RECKLESS | selective)

    counters = receiver.shut_down()["rnic"]
    assert counters["reorder_buffer_full"] > 0 and counters["recovery_gaps_open"] == 0
    switch.shut_down()


def test_a_request_that_no_port_can_take_is_counted(lab):
    rack = Rack(lab)
    switch = rack.start_switch()
    sender = rack.start_sender(count=1, size=KIB)

    wait_until(lambda: control.counters(lab, "tor0")["rx_packets"], "an ARP request for the absent host1")
    sender.kill()

    assert stop_balanced(switch)["drops"]["link_down"] > 0
