"""Two RNIC processes move verified data through one switch process."""
import pytest

from harness import CPUS
from harness.topology import SUBNETS, host, stream
from system.rack import KIB, MIB, PATIENT, Rack, assert_delivered, loss
from system.two_racks import TWO_CPUS

OPERATIONS = ["write", "send", "read"]


@pytest.mark.parametrize("op", OPERATIONS)
@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("link", ["memif", "vhost"])
def test_every_operation_on_every_link(lab, link, version, op):
    rack = Rack(lab, version, getattr(lab, link))
    switch, receiver = rack.start_switch(), rack.start_receiver()

    sender = rack.transfer(count=20, size=256 * KIB, op=op)

    served = receiver.shut_down()["rnic"]
    assert served["icrc_errors"] == 0
    assert (sender.summary["rnic"] if op == "read" else served)["received_bytes"] >= 20 * 256 * KIB
    assert switch.shut_down()["switch"]["tx_packets"] >= 20 * 256


@pytest.mark.parametrize("op", OPERATIONS)
def test_sizes_around_padding_and_packet_boundaries(lab, op):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    sizes = [0, 1, 2, 3, 4, 5, 63, 1023, 1024, 1025, 2048, 2049, 65537, 3 * MIB + 1]
    workloads = {}
    for size in sizes:
        workloads |= stream("198.18.0.11", f"of_{size}", op=op, count=5, size=size)

    results = rack.transfer(settings=workloads).summary["workloads"]

    for size in sizes:
        result = results[f"of_{size}"]
        assert (result["completed"], result["bytes"], result["corrupt_bytes"]) == (5, 5 * size, 0)


@pytest.mark.parametrize("mtu", [256, 512, 1024, 2048, 4096])
def test_path_mtu_sets_the_number_of_packets(lab, mtu):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver({"rnic.path_mtu": mtu})

    sent = rack.transfer(count=4, size=MIB, settings={"rnic.path_mtu": mtu}).summary["rnic"]

    # A few more packets carry the workload's own set-up and verdict.
    assert 4 * MIB // mtu <= sent["data_packets"] <= 4 * MIB // mtu + sent["retransmitted_packets"] + 16


@pytest.mark.parametrize("link", ["vhost", "memif with its default bsize"])
def test_jumbo_frames(lab, link):
    rack = Rack(lab, make_link=lab.vhost if link == "vhost" else lambda: lab.memif(buffer_bytes=2048))
    switch, receiver = rack.start_switch(), rack.start_receiver({"rnic.path_mtu": 4096})

    rack.transfer(settings={"rnic.path_mtu": 4096})

    assert receiver.shut_down()["rnic"]["icrc_errors"] == 0
    switch.shut_down()


def test_many_queue_pairs(lab):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    rack.transfer(count=2000, size=4 * KIB, qps=64, depth=4)


def test_both_hosts_send_and_stop_by_themselves(lab):
    rack = Rack(lab)
    rack.start_switch()
    longer = rack.start_receiver(PATIENT | stream("198.18.0.10", count=200, size=MIB))
    shorter = rack.start_sender(count=20, size=MIB)

    assert_delivered(longer, 200, MIB)
    assert_delivered(shorter, 20, MIB)


def test_workload_with_a_duration(lab):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()

    result = rack.start_sender(size=4 * KIB, duration="300ms").finish()["workloads"]["bulk"]

    assert result["completed"] == result["messages"] > 0
    assert (result["bytes"], result["corrupt_bytes"]) == (result["completed"] * 4 * KIB, 0)


def test_two_rnics_need_no_switch(lab):
    link, subnet = lab.memif(), SUBNETS[4][0]
    lab.rnic("host1", host(link.server, subnet, 11))
    sender = lab.rnic("host0", host(link.client, subnet, 10) | PATIENT | stream(subnet.host(11), count=20, size=MIB))
    assert_delivered(sender, 20, MIB)


@pytest.mark.parametrize("op", OPERATIONS)
def test_one_percent_loss_in_both_directions(lab, op):
    rack = Rack(lab)
    switch = rack.start_switch(loss("host1", 0.01, "out") | loss("host1", 0.01, "in"))
    receiver = rack.start_receiver()

    sender = rack.transfer(count=40, size=128 * KIB, op=op)

    assert sender.summary["rnic"]["retransmitted_packets"] > 0
    receiver.shut_down()
    counters = switch.shut_down()["switch"]
    assert 0.004 < counters["drops"]["fault"] / counters["rx_packets"] < 0.02


def test_shaped_port_is_never_faster_than_its_rate(lab):
    rack = Rack(lab)
    rack.start_switch({"port.host1.rate": "100Mbps"})
    rack.start_receiver()

    sender = rack.transfer(count=40, size=128 * KIB, depth=2)

    # Only an upper bound holds on a loaded machine.
    assert sender.summary["workloads"]["bulk"]["goodput_gbps"] < 0.1


@TWO_CPUS
@pytest.mark.parametrize("faults", [{}, loss("host1", 0.01)], ids=["clean", "lossy"])
@pytest.mark.parametrize("link", ["memif", "vhost"])
@pytest.mark.lcores
def test_switch_on_two_lcores(lab, link, faults):
    rack = Rack(lab, make_link=getattr(lab, link))
    switch = rack.start_switch({"dpdk.lcores": CPUS[:2], "port.host0.lcore": CPUS[0], "port.host1.lcore": CPUS[1],
                                **faults})
    rack.start_receiver()

    rack.transfer(count=20, size=256 * KIB, qps=4)

    assert switch.shut_down()["switch"]["tx_packets"] >= 20 * 256
    assert ("fault" in switch.drops) == bool(faults)
