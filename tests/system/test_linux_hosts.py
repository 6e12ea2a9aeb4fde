"""Linux hosts, each in a network namespace, use the switch as they would any other."""
import pytest

from harness import RNIC, SWITCH
from harness.namespace import Namespace
from harness.topology import SUBNETS, host, tor, uplinks
from system.tcp import check_tcp

pytestmark = [pytest.mark.root, pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])]
KERNEL_PORTS = pytest.mark.parametrize("kind", ["tap", "af_packet"])
MTU = {"tap": 1500, "af_packet": 9000}  # DPDK's tap driver carries no jumbo frames


def kernel_port(wires, kind, n):
    """A DPDK device whose other end is the interface ethN."""
    if kind == "tap":
        return f"net_tap{n},iface=eth{n}"
    wires.add_veth(f"port{n}", f"eth{n}", wires)
    return f"net_af_packet{n},iface=port{n},framesz=16384,blocksz=16384"


def linux_host(lab, wires, kind, n, subnet):
    namespace = Namespace(lab)
    wires.run(f"ip link set eth{n} netns {namespace.pid}")
    namespace.run(f"""ip link set eth{n} address 02:00:00:00:00:1{n} mtu {MTU[kind]} up
                      ip address add {subnet.interface(10 + n)} dev eth{n}
                      ip route add default via {subnet.gateway}""")
    return namespace


def ping(namespace, address, datagram_bytes=128):
    """Pings until one answer comes, and returns ping's report of it."""
    payload_bytes = datagram_bytes - (48 if ":" in address else 28)
    report = namespace.run(f"ping -n -c 1 -i 0.2 -w 60 -M do -s {payload_bytes} {address}").stdout
    assert "wrong data" not in report and "BAD CHECKSUM" not in report
    return report


@KERNEL_PORTS
def test_bridged_hosts_ping_the_gateway_and_each_other(lab, kind, version):
    wires, subnet = Namespace(lab), SUBNETS[version][0]
    devices = [kernel_port(wires, kind, n) for n in (0, 1)]
    switch = lab.daemon([*wires.enter, SWITCH], "tor0", tor(0, version, *devices)).wait_until_polling()
    hosts = [linux_host(lab, wires, kind, n, subnet) for n in (0, 1)]

    for namespace in hosts:
        ping(namespace, subnet.gateway)
    assert "ttl=64" in ping(hosts[0], subnet.host(11))
    ping(hosts[1], subnet.host(10), MTU[kind])

    switch.shut_down()


@KERNEL_PORTS
def test_routed_hosts_are_two_hops_apart(lab, kind, version):
    wires, trunk = (Namespace(lab), Namespace(lab)), lab.memif()
    for n in (0, 1):
        settings = tor(n, version, kernel_port(wires[n], kind, n)) | uplinks(n, version, trunk, resolve_peer=True)
        lab.daemon([*wires[n].enter, SWITCH], f"tor{n}", settings).wait_until_polling()
    hosts = [linux_host(lab, wires[n], kind, n, SUBNETS[version][n]) for n in (0, 1)]

    assert "ttl=62" in ping(hosts[0], SUBNETS[version][1].host(11))
    assert "ttl=62" in ping(hosts[1], SUBNETS[version][0].host(10), MTU[kind])


def test_tcp_is_forwarded_like_any_other_traffic(lab, version):
    wires, subnet = Namespace(lab), SUBNETS[version][0]
    devices = [kernel_port(wires, "tap", n) for n in (0, 1)]
    lab.daemon([*wires.enter, SWITCH], "tor0", tor(0, version, *devices)).wait_until_polling()
    client, server = (linux_host(lab, wires, "tap", n, subnet) for n in (0, 1))

    check_tcp(lab, client, server, subnet.host(11))


def test_linux_pings_an_rnic(lab, version):
    wires, subnet = Namespace(lab), SUBNETS[version][0]
    rnic = lab.daemon([*wires.enter, RNIC], "host1", host(kernel_port(wires, "tap", 0), subnet, 11))
    rnic.wait_until_polling()

    ping(linux_host(lab, wires, "tap", 0, subnet), subnet.host(11))

    rnic.shut_down()
