"""Linux's RDMA programs talk through the switch, and to the RNIC."""
import re

import pytest

from harness.topology import SUBNETS, host, tor, uplinks
from interop.guest import Guest

PINGS = 20
WRITES = 100
WRITE_BYTES = 16384
# GID 0 is link-local. With one address on eth0, GID 1 is that address.
WRITE_BW = f"ib_write_bw --ib-dev=rxe0 --gid-index=1 --size={WRITE_BYTES} --iters={WRITES} --tx-depth=8 --CPU-freq"


def check_rping(client, server):
    options = f"-a {server.address} -C {PINGS} -S 3000 -V -v"
    server.serve(f"rping -s {options} >/dev/null", listening="rdma resource show cm_id | grep -q LISTEN")
    # The client's status is not judged: now and then it loses a race with its own clean disconnect.
    output = client.attempt(f"rping -c {options} 2>&1 | cut -c -60").output
    assert re.findall(r"ping data: rdma-ping-(\d+)", output) == [str(n) for n in range(PINGS)], output
    assert "mismatch" not in output
    server.result()


def check_write_bw(client, server):
    server.serve(WRITE_BW, listening="netstat -ltn | grep -q :18515")
    report = client.run(f"{WRITE_BW} {server.address}")
    assert re.search(rf"^ *{WRITE_BYTES} +{WRITES} ", report, re.MULTILINE), report
    assert server.result().status == 0


def boot(*guests):
    for guest in guests:
        guest.wait_until_up()
    return guests


def test_guests_bridged_by_one_switch(lab, image):
    links, subnet = (lab.vhost(), lab.vhost()), SUBNETS[4][0]
    switch = lab.switch("tor0", tor(0, 4, links[0].server, links[1].server)).wait_until_polling()
    client, server = boot(Guest(lab, image, links[0], subnet, 10), Guest(lab, image, links[1], subnet, 11))

    check_rping(client, server)
    check_write_bw(client, server)

    assert switch.shut_down()["switch"]["tx_packets"] > WRITES * WRITE_BYTES / 1024


@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
def test_guests_routed_over_two_switches(lab, image, version):
    links, trunk = (lab.vhost(), lab.vhost()), lab.memif()
    switches = [lab.switch(f"tor{n}", tor(n, version, links[n].server) | uplinks(n, version, trunk))
                .wait_until_polling() for n in (0, 1)]
    client, server = boot(*(Guest(lab, image, links[n], SUBNETS[version][n], 10 + n) for n in (0, 1)))

    check_rping(client, server)
    if version == 4:  # perftest's TCP side channel knows no IPv6
        check_write_bw(client, server)

    for switch in switches:
        assert switch.shut_down()["switch"]["tx_packets"] > PINGS


@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
def test_rnic_answers_a_guests_ping_and_rejects_a_service_it_lacks(lab, image, version):
    guest_link, rnic_link, subnet = lab.vhost(), lab.memif(), SUBNETS[version][0]
    lab.switch("tor0", tor(0, version, guest_link.server, rnic_link.server)).wait_until_polling()
    rnic = lab.rnic("host1", host(rnic_link.client, subnet, 11)).wait_until_polling()
    guest, = boot(Guest(lab, image, guest_link, subnet, 10))

    guest.run(f"ping -c 1 -w 60 {subnet.gateway}")
    guest.run(f"ping -c 1 -w 60 {subnet.host(11)}")
    refused = guest.attempt(f"rping -c -a {subnet.host(11)} -C 1")

    # Linux took our REJ, so its ICRC and ids were right. Reason 8 is "invalid service ID".
    assert "RDMA_CM_EVENT_REJECTED, error 8" in refused.output
    assert rnic.shut_down()["rnic"]["icrc_errors"] == 0
