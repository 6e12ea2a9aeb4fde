"""The programs need nothing special from their machine, and explain what they cannot have."""
import json
import os
import shutil

import pytest

from harness import RNIC, SWITCH
from harness.topology import SUBNETS, host, stream, tor
from system.rack import MIB, PATIENT, assert_delivered

NOBODY = 65534
IDLE_SWITCH = tor(0, 4, "net_null0,no-rx=1")


def as_ordinary_user(lab, program):
    if os.geteuid() != 0:
        return [program]
    os.chown(lab.folder, NOBODY, NOBODY)
    copy = lab.folder / program.name  # the checkout may lie where nobody cannot read
    if not copy.exists():
        shutil.copy(program, copy)
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL",
            "env", "--ignore-environment", copy]


@pytest.mark.parametrize("link", ["memif", "vhost"])
def test_an_ordinary_user_can_run_everything(lab, link):
    links, subnet = [getattr(lab, link)() for _ in range(2)], SUBNETS[4][0]
    switch = lab.daemon(as_ordinary_user(lab, SWITCH), "tor0", tor(0, 4, links[0].server, links[1].server))
    receiver = lab.daemon(as_ordinary_user(lab, RNIC), "host1", host(links[1].client, subnet, 11))
    sender = lab.daemon(as_ordinary_user(lab, RNIC), "host0", host(links[0].client, subnet, 10) | PATIENT
                        | stream(subnet.host(11), count=10, size=MIB))

    assert_delivered(sender, 10, MIB)
    receiver.shut_down()
    switch.shut_down()
    for daemon in (switch, receiver, sender):
        assert "EAL:" not in daemon.stdout + daemon.stderr


def test_missing_output_folder_is_made(lab):
    switch = lab.switch("tor0", IDLE_SWITCH, "--duration", "10ms", "--out", "results/of today/first")

    assert switch.wait() == 0
    summary = json.loads((lab.folder / "results/of today/first/summary.json").read_text())
    assert (summary["format"], summary["clock"], summary["ok"]) == (1, "live", True)
    assert [summary["switch"]["drops"][reason] for reason in ("buffer_full", "fault", "no_route")] == [0, 0, 0]


def test_impossible_output_folder_is_refused_before_the_run(lab):
    lab.write("a_file", "precious")

    switch = lab.switch("tor0", IDLE_SWITCH, "--out", "a_file/results")

    assert switch.wait() in (1, 2)
    assert "a_file/results" in switch.stderr
    assert (lab.folder / "a_file").read_text() == "precious"


@pytest.mark.parametrize("device, mention", [("net_nonesuch0", "net_nonesuch"),
                                             ("net_pcap0,rx_pcap=absent.pcap", "absent.pcap")])
def test_unusable_device_is_explained_briefly(lab, device, mention):
    switch = lab.switch("tor0", tor(0, 4, device))

    assert switch.wait() in (1, 2)
    assert "host0" in switch.stderr and mention in switch.stderr
    assert len(switch.stderr.splitlines()) <= 4
