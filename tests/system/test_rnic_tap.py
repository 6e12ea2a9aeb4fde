"""An RNIC's tap carries its host's TCP across the wire."""
import pytest

from harness import RNIC
from harness.namespace import Namespace
from harness.topology import SUBNETS, host, tor, uplinks
from system.tcp import check_tcp

pytestmark = pytest.mark.root


def tapped_host(lab, name, settings):
    namespace = Namespace(lab)
    rnic = lab.daemon([*namespace.enter, RNIC], name, settings | {"port.eth0.tap": "rnic0"}).wait_until_polling()
    return namespace, rnic


@pytest.mark.parametrize("vlan", [{}, {"port.eth0.vlan": 7}], ids=["untagged", "tagged"])
def test_every_address_takes_tcp_and_answers_a_ping_once(lab, vlan):
    link, subnets = lab.memif(), (*SUBNETS[4][:2], SUBNETS[6][0])
    (client, first), (server, second) = (
        tapped_host(lab, f"host{n}", {"port.eth0.device": device, **vlan,
                                      "port.eth0.address": [subnet.interface(10 + n) for subnet in subnets]})
        for n, device in enumerate((link.server, link.client)))

    for subnet in subnets:
        check_tcp(lab, client, server, subnet.host(11))
        assert "DUP" not in client.run(f"ping -n -c 3 -i 0.05 -w 60 {subnet.host(11)}").stdout

    for rnic in (second, first):
        rnic.shut_down()
    client.run("ip link show rnic0", status=1)


@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
def test_tcp_reaches_another_subnet_by_a_route_of_the_users(lab, version):
    links, trunk, subnets, hosts = (lab.memif(), lab.memif()), lab.memif(), SUBNETS[version], []
    for n, link in enumerate(links):
        lab.switch(f"tor{n}", tor(n, version, link.server) | uplinks(n, version, trunk)).wait_until_polling()
        namespace, _ = tapped_host(lab, f"host{n}", host(link.client, subnets[n], 10 + n))
        namespace.run(f"ip route add {subnets[1 - n].prefix} via {subnets[n].gateway}")
        hosts.append(namespace)
    hosts[0].run(f"ping -n -c 1 -i 0.2 -w 60 {subnets[1].host(11)}")

    check_tcp(lab, *hosts, subnets[1].host(11))


def test_a_name_that_is_taken_is_refused(lab):
    settings = host(lab.memif().server, SUBNETS[4][0], 10) | {"port.eth0.tap": "lo"}
    rnic = lab.daemon([*Namespace(lab).enter, RNIC], "host0", settings)

    assert rnic.wait() == 2
    assert "tap lo: an interface of that name exists" in rnic.stderr
