"""Transfers across VLANs and routes."""
import pytest

from harness.topology import SUBNETS, host, stream, tor, uplinks
from system.rack import KIB, PATIENT, Rack, assert_delivered, loss

IP_VERSIONS = pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])


def test_hosts_in_one_vlan_reach_each_other(lab):
    rack = Rack(lab)
    rack.start_switch({"port.host0.vlan": 100, "port.host1.vlan": 100})
    rack.start_receiver()
    rack.transfer()


def test_hosts_in_different_vlans_do_not(lab):
    rack = Rack(lab)
    switch = rack.start_switch({"port.host0.vlan": 100, "port.host1.vlan": 200})
    rack.start_receiver().wait_until_polling()

    sender = rack.start_sender({"rnic.connect_timeout": "2s"}, count=1, size=KIB)

    assert sender.finish(status=1)["workloads"]["bulk"]["completed"] == 0
    assert switch.shut_down()["switch"]["rx_packets"] > 0


def test_vlan_spans_two_switches_over_a_trunk(lab):
    near, trunk, far, subnet = lab.memif(), lab.memif(), lab.memif(), SUBNETS[4][0]
    lab.switch("tor0", tor(0, 4, near.server, trunk.server) | {"port.host0.vlan": 100})
    lab.switch("tor1", tor(1, 4, far.server, trunk.client) | {"port.host0.vlan": 100})
    lab.rnic("host1", host(far.client, subnet, 11))
    sender = lab.rnic("host0", host(near.client, subnet, 10) | PATIENT | stream(subnet.host(11), count=20, size=KIB))
    assert_delivered(sender, 20, KIB)


def routed_transfer(lab, version, trunks, resolve_peer=False, faults={}, **workload):
    """host0 - tor0 = tor1 - host1. Returns tor0, stopped."""
    links, (near, far, _) = (lab.memif(), lab.memif()), SUBNETS[version]
    switches = [lab.switch(f"tor{n}", tor(n, version, links[n].server) | faults
                           | uplinks(n, version, *trunks, resolve_peer=resolve_peer)) for n in (0, 1)]
    receiver = lab.rnic("host1", host(links[1].client, far, 11))
    sender = lab.rnic("host0", host(links[0].client, near, 10) | PATIENT
                      | stream(far.host(11), count=64, size=64 * KIB, **workload))

    assert_delivered(sender, 64, 64 * KIB)
    assert receiver.shut_down()["rnic"]["icrc_errors"] == 0
    for switch in switches:
        assert switch.shut_down()["switch"]["tx_packets"] >= 64 * 64
    return switches[0]


@IP_VERSIONS
@pytest.mark.parametrize("resolve_peer", [False, True], ids=["fixed next hop", "resolved next hop"])
def test_routed_over_two_switches(lab, version, resolve_peer):
    routed_transfer(lab, version, [lab.memif()], resolve_peer)


@IP_VERSIONS
def test_routed_under_loss(lab, version):
    assert routed_transfer(lab, version, [lab.memif()], faults=loss("up0", 0.01)).drops["fault"] > 0


@IP_VERSIONS
def test_queue_pairs_spread_over_all_parallel_links(lab, version):
    switch = routed_transfer(lab, version, [lab.memif() for _ in range(4)], qps=64)

    ports = switch.summary["nodes"]["tor0"]["ports"]
    assert all(ports[f"up{n}"]["tx_packets"] >= 64 for n in range(4))
