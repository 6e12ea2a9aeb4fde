"""Linux's RDMA programs talk through the switch."""
import pytest

from harness.topology import SUBNETS, tor, uplinks
from interop.programs import MESSAGE_BYTES, MESSAGES, PINGS, check_perftest, check_rping


def test_guests_bridged_by_one_switch(lab, guests):
    client, server = guests.take(10), guests.take(11)
    switch = lab.switch("tor0", tor(0, 4, client.device, server.device)).wait_until_polling()
    for guest in (client, server):
        guest.join(SUBNETS[4][0])

    check_rping(client, server)
    check_perftest(client, server, "write")

    assert switch.shut_down()["switch"]["tx_packets"] > MESSAGES * MESSAGE_BYTES / 1024


@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
def test_guests_routed_over_two_switches(lab, guests, version):
    pair, trunk = (guests.take(10), guests.take(11)), lab.memif()
    switches = [lab.switch(f"tor{n}", tor(n, version, pair[n].device) | uplinks(n, version, trunk))
                .wait_until_polling() for n in (0, 1)]
    for guest, subnet in zip(pair, SUBNETS[version]):
        guest.join(subnet)

    check_rping(*pair)
    if version == 4:  # perftest's TCP side channel knows no IPv6
        check_perftest(*pair, "write")

    for switch in switches:
        assert switch.shut_down()["switch"]["tx_packets"] > PINGS
