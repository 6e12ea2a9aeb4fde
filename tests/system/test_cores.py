"""One port on several lcores, and an RNIC with several ports."""
import csv
import re

import pytest

from harness.control import view
from harness.scenario import table
from harness.topology import SUBNETS, host, stream, tor
from harness.verbs import free_tcp_port, on, run_pair
from system.rack import KIB, MIB, PATIENT, Rack, assert_delivered, loss
from system.two_racks import TWO_CPUS, Fabric, on_two_lcores

pytestmark = [TWO_CPUS, pytest.mark.lcores]

NEAR, FAR, _ = SUBNETS[4]
# A process that loses its CPU must not look like a lost packet.
TWO_LCORES = on_two_lcores({"rnic.ack_timeout": "2s"})
TWO_QUEUES = on_two_lcores({}) | {"port.host0.queues": 2, "port.host1.queues": 2}


def lanes_of_qps(lab, node):
    return sorted((qp["qpn"] >> 18) % 2 for qp in view(lab, node, "qps"))


@pytest.mark.parametrize("op, recovery, version", [("write", "gbn", 4), ("read", "fasr", 4), ("send", "fasr", 6)])
def test_transfer_with_loss_between_two_lcore_rnics_through_a_two_queue_switch(lab, op, recovery, version):
    rack = Rack(lab, version)
    nic = TWO_LCORES | {"rnic.recovery": recovery, "rnic.ack_timeout": "100ms"}
    switch = rack.start_switch(TWO_QUEUES | loss("host0", 0.005) | loss("host1", 0.005))
    receiver = rack.start_receiver(nic)

    sender = rack.transfer(101, 128 * KIB, nic, op=op, qps=7)

    assert receiver.shut_down()["nodes"]["host1"]["served"]["flows"] == 7
    assert sender.summary["rnic"]["retransmitted_packets"] > 0
    assert len(list(csv.DictReader((lab.folder / "out/host0/flows.csv").open()))) == 101
    switch.shut_down()
    assert set(switch.drops_to_live_peers) == {"fault"}


@pytest.mark.parametrize("congestion_control, signal", [("none", "pause_frames"), ("dcqcn", "ecn_marked")])
def test_two_queues_make_one_lossless_port(lab, congestion_control, signal):
    rack = Rack(lab)
    switch = rack.start_switch(TWO_QUEUES | {"port.host1.rate": "500Mbps", "switch.buffer": "2MiB"})
    receiver = rack.start_receiver(TWO_LCORES)

    sender = rack.transfer(64, 512 * KIB, TWO_LCORES | {"rnic.congestion_control": congestion_control}, qps=16)

    counters, rnic = switch.shut_down()["switch"], sender.summary["rnic"]
    assert counters[signal] > 0 and not switch.drops_to_live_peers
    assert (rnic["naks_received"], rnic["retransmitted_packets"]) == (0, 0), "a QP's packets changed places"
    assert sender.summary["workloads"]["bulk"]["goodput_gbps"] < 0.5
    # The others were CM messages.
    assert receiver.shut_down()["rnic"]["ecn_marked_packets"] == pytest.approx(counters["ecn_marked"], abs=200)
    # Each frame counts once, though both lanes obey it.
    assert rnic["pause_frames_received"] <= counters["pause_frames"]


@pytest.mark.parametrize("balancer", ["ecmp", "random", "adaptive", "letflow", "conga", "conweave", "gemma", "themis"])
def test_balancers_on_two_queues(lab, balancer):
    fabric = Fabric(lab, {"rnic.recovery": "nic-sr", "rnic.ack_timeout": "2s"})
    for settings in fabric.settings.values():
        settings |= {"switch.load_balancer": balancer, "switch.fabric.round_trip": "20ms"}
    fabric.set_on_tors({"port.up0.rate": "200Mbps", "port.up1.rate": "200Mbps"})
    if balancer == "themis":
        fabric.set_on_tors({"switch.themis.tail_timeout": "2s"})
    for name in ("tor0", "tor1"):
        fabric.settings[name] = on_two_lcores(fabric.settings[name])
    fabric.settings["spine1"] |= table("fault.slow", kind="delay", port="left0", direction="in", by="2ms")

    summaries = fabric.transfer(64, 64 * KIB, qps=16, depth=1)

    tor0, tor1 = summaries["tor0"], summaries["tor1"]["switch"]
    assert all(tor0["nodes"]["tor0"]["ports"][up]["tx_packets"] > 100 for up in ("up0", "up1"))
    if balancer == "themis":
        # It judges a NAK only on the lane that has seen the QP's data.
        assert tor1["naks_blocked"] > 0 and tor1["naks_unjudged"] == 0
    if balancer in ("ecmp", "conweave", "gemma", "themis"):
        assert summaries["host0"]["rnic"]["naks_received"] == 0


def start_pair(lab, settings):
    link = lab.memif()
    lab.rnic("host1", host(link.server, NEAR, 11) | TWO_LCORES).wait_until_polling()
    return lab.rnic("host0", host(link.client, NEAR, 10) | TWO_LCORES | PATIENT | settings)


def test_qps_go_round_the_lanes_at_both_ends(lab):
    sender = start_pair(lab, stream(NEAR.host(11), qps=6, duration="100s") | {"port.eth0.rate": "100Mbps"})
    sender.wait_for_output("messages done")

    assert lanes_of_qps(lab, "host0") == lanes_of_qps(lab, "host1") == [0, 0, 0, 1, 1, 1]
    assert len(view(lab, "host0", "neighbours")) == 1
    assert sender.shut_down()["workloads"]["bulk"]["corrupt_bytes"] == 0


@pytest.mark.parametrize("tenants, qps, shares", [
    ({"a.weight": 3, "b.weight": 1}, {"a": 1, "b": 1}, {"a": 0.75, "b": 0.25}),
    ({"a.weight": 1, "b.weight": 1, "c.weight": 2}, {"a": 3, "b": 1, "c": 1}, {"a": 0.25, "b": 0.25, "c": 0.5}),
    ({"a.rate_limit": "8Mbps", "b.weight": 1, "c.weight": 1}, {"a": 3, "b": 1, "c": 1},
     {"a": 0.216, "b": 0.392, "c": 0.392}),
], ids=["a lane each", "one tenant on both", "a limit on both"])
def test_palos_shares_hold_across_lanes(lab, tenants, qps, shares):
    """The port carries 37 Mb/s of payload. It is slow, and may catch up on much, so that CPU time plays no part."""
    settings = {"rnic.scheduler": "palos", "port.eth0.rate": "40Mbps", "dpdk.shaper_slack": "50ms", "dpdk.burst": 8}
    settings |= {f"tenant.{key}": value for key, value in tenants.items()}
    for name, count in qps.items():
        settings |= stream(NEAR.host(11), name, tenant=name, qps=count, duration="3s", size="16KiB")

    measured = start_pair(lab, settings).finish()["tenants"]

    assert {name: measured[name]["share"] for name in shares} == pytest.approx(shares, abs=0.04)


def test_rate_limit_holds_for_qps_that_wait_for_each_ack(lab):
    settings = {"rnic.scheduler": "palos", "tenant.t.rate_limit": "10Mbps"}
    sender = start_pair(lab, settings | stream(NEAR.host(11), tenant="t", qps=4, size="4KiB", depth=1, duration="2s"))

    # A lane starts with a burst, and with more than its part until it has heard of the other.
    assert sender.finish()["workloads"]["bulk"]["completed"] <= 10e6 / 8 * 2 / 4096 * 1.05


@pytest.mark.parametrize("version", [4, 6])
def test_every_lane_learns_the_peer_from_its_request(lab, version):
    """A lane that had to ask could wait for ever behind the other's data."""
    rack = Rack(lab, version)
    switch = rack.start_switch({"port.host1.rate": "50Mbps", "capture.wire.port": "host1"})
    rack.start_receiver(TWO_LCORES)
    sender = rack.start_sender(TWO_LCORES | {"rnic.congestion_control": "none"}, qps=8, depth=2, duration="1s")

    assert sender.finish()["workloads"]["bulk"]["goodput_gbps"] < 0.05
    switch.shut_down()
    askers = lab.run("tshark", "-r", "out/tor0/wire.pcap", "-Y", "arp.opcode == 1 || icmpv6.type == 135",
                     "-T", "fields", "-e", "arp.src.proto_ipv4", "-e", "ipv6.src").stdout.split()
    assert set(askers) == {SUBNETS[version][0].host(10)}


def test_listed_and_drawn_flows_use_both_lanes(lab):
    rows = "".join(f"{NEAR.host(10)},{NEAR.host(11)},{n + 1},0\n" for n in range(9))
    lab.write("flows.csv", "src,dst,bytes,start_us\n" + rows)
    lab.write("sizes.txt", "9999 0\n10000 100\n")
    settings = table("workload.listed", kind="flows", file="flows.csv") | {"port.eth0.rate": "100Mbps"}
    settings |= table("workload.drawn", kind="poisson", to=[NEAR.host(11)], cdf="sizes.txt", host_load=0.2,
                      duration="1s")

    results = start_pair(lab, settings).finish()["workloads"]

    assert (results["listed"]["completed"], results["listed"]["bytes"]) == (9, 45)
    # Four standard deviations.
    assert results["drawn"]["completed"] == pytest.approx(0.2 * 100e6 / 8 / 10000, abs=64)


def rping(lab, server, client, address, *server_flags):
    common = ("rping", "-V", "-C", "20")
    report = run_pair(lab, on(server, *common, "-s", *server_flags),
                      on(client, *common, "-c", "-v", "-a", address), None)
    assert report.stdout.count("ping data: rdma-ping-") == 20


def test_programs_on_two_lanes_of_one_rnic_reach_each_other(lab):
    link = lab.memif()
    lab.switch("tor0", tor(0, 4, link.server))
    lab.rnic("host0", host(link.client, NEAR, 10) | TWO_LCORES).wait_until_polling()
    port = free_tcp_port()
    command = ("ib_atomic_bw", "-n", "200", "-F", "-p", str(port))

    report = run_pair(lab, on("host0", *command), on("host0", *command, "127.0.0.1"), port)

    assert {(int(qpn, 16) >> 18) % 2 for qpn in re.findall(r"QPN (0x\w+)", report.stdout)} == {0, 1}
    rping(lab, "host0", "host0", NEAR.host(10))


def test_a_cm_port_has_one_listener_on_all_lanes(lab):
    start_pair(lab, {}).wait_until_polling()
    first = lab.start(*on("host1", "stdbuf", "-oL", "rping", "-s", "-d"))
    first.wait_for_output("rdma_listen")

    second = lab.start(*on("host1", "rping", "-s"))

    assert second.wait() != 0 and "Address already in use" in second.stderr
    lab.run(*on("host0", "rping", "-c", "-C", "1", "-a", NEAR.host(11)))


def two_port_hosts(lab, sender={}):
    links = lab.memif(), lab.memif()
    nodes = []
    for name, number, role, more in (("host1", 11, "server", {}), ("host0", 10, "client", PATIENT | sender)):
        settings = TWO_LCORES | more
        for n, subnet in enumerate((NEAR, FAR)):
            settings |= table(f"port.eth{n}", device=getattr(links[n], role), address=subnet.interface(number))
        nodes.append(lab.rnic(name, settings).wait_until_polling())
    return nodes


def test_workloads_take_the_port_that_reaches_their_peer(lab):
    _, sender = two_port_hosts(lab, stream(FAR.host(11), count=4, size=MIB)
                               | stream(NEAR.host(11), "b", count=1, size=MIB))

    assert_delivered(sender, 4, MIB)
    ports = sender.summary["nodes"]["host0"]["ports"]
    assert [ports[name]["tx_bytes"] // MIB for name in ("eth0", "eth1")] == [1, 4]


def test_each_port_is_a_device_to_a_program(lab):
    two_port_hosts(lab)

    assert re.findall(r"spindrift\d", lab.run(*on("host0", "ibv_devices")).stdout) == ["spindrift0", "spindrift1"]
    rping(lab, "host1", "host0", FAR.host(11))
    rping(lab, "host1", "host0", FAR.host(11), "-a", FAR.host(11))
    assert [port["tx_packets"] > 0 for port in view(lab, "host0", "ports")] == [False, True]
    rping(lab, "host1", "host0", NEAR.host(11))
    port = free_tcp_port()
    command = ("ibv_rc_pingpong", "-d", "spindrift1", "-g", "0", "-c", "-n", "20", "-p", str(port))
    assert FAR.host(11) in run_pair(lab, on("host1", *command), on("host0", *command, "127.0.0.1"), port).stdout
