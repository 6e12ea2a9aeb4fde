"""What a NIC needs beyond a virtual device, against the doubles of tests/doubles."""
import re

import pytest

from harness import RNIC, ROOT, SPINDRIFT
from harness.control import view
from harness.namespace import Namespace
from harness.nics import BNXT, HNS3, I40E, IXGBE, MLX5, Cable
from harness.topology import SUBNETS, host, stream, tor
from system.rack import KIB, MIB, PATIENT, assert_delivered
from system.two_racks import TWO_CPUS, on_two_lcores

SUBNET = SUBNETS[4][0]
JUMBO = {"rnic.path_mtu": 4096, "rnic.ack_timeout": "1s"}
FRAME = 4096 + 74


def receiver(lab, device, settings={}):
    return lab.rnic("host1", host(device, SUBNET, 11) | settings).wait_until_polling()


def transfer(lab, device, settings={}, count=16, **workload):
    sender = lab.rnic("host0", host(device, SUBNET, 10) | PATIENT | JUMBO | settings
                      | stream(SUBNET.host(11), count=count, size=MIB, **workload))
    assert_delivered(sender, count, MIB)
    return sender


def nic_of(daemon, port="eth0"):
    return daemon.summary["nodes"][daemon.name]["ports"][port]["nic"]


def test_port_is_shaped_to_its_link_and_keeps_the_tx_ring_short(lab):
    cable = Cable(lab)
    receiver(lab, cable.b)

    nic = nic_of(transfer(lab, cable.a))

    assert (nic["driver"], nic["speed_gbps"], nic["pauses"], nic["lossless"]) == ("net_ixgbe", 1, "software", True)
    # The double has a clock of its own, so a process that loses its CPU in mid-round adds a second burst.
    assert nic["xstats"]["tx_ring_peak_bytes"] <= 2 * (32 * KIB + FRAME) < 256 * FRAME


def test_switch_follows_a_late_link_and_each_change_of_speed(lab):
    near, cable = lab.memif(), Cable(lab, megabits=0)
    switch = lab.switch("tor0", tor(0, 4, near.server, cable.a)).wait_until_polling()
    receiver(lab, cable.b)
    assert view(lab, "tor0", "ports")[1]["link"] == "down"

    for megabits in (1000, 100):
        cable.set_speed(megabits)
        switch.wait_for_output(f"port host1: link up at {megabits / 1000:g} Gb/s")
        before = view(lab, "tor0", "ports")[1]
        # Its 16 packets in flight are above the ECN threshold of these speeds, and below that of 100 Gb/s.
        sender = transfer(lab, near.client, {"rnic.window": 16, "rnic.congestion_control": "none"}, count=2)
        after = view(lab, "tor0", "ports")[1]
        assert after["gbps"] == megabits / 1000 and after["ecn_marked"] > before["ecn_marked"]
        assert sender.summary["workloads"]["bulk"]["goodput_gbps"] < megabits / 1000

    switch.shut_down()
    assert not switch.drops_to_live_peers
    assert nic_of(switch, "host1")["xstats"]["tx_ring_peak_bytes"] <= 2 * (32 * KIB + FRAME)


def test_rnic_follows_its_link_while_it_sends(lab):
    cable = Cable(lab, megabits=0)
    receiver(lab, cable.b)
    sender = lab.rnic("host0", host(cable.a, SUBNET, 10) | PATIENT | JUMBO | stream(SUBNET.host(11), duration="100s"))
    sender.wait_until_polling()

    for megabits in (1000, 100):
        cable.set_speed(megabits)
        sender.wait_for_output(f"link up at {megabits / 1000:g} Gb/s(.|\n)*messages done")

    assert sender.shut_down()["workloads"]["bulk"]["corrupt_bytes"] == 0
    assert view(lab, "host1", "ports")[0]["gbps"] == nic_of(sender)["speed_gbps"] == 0.1


def overload(lab, driver, settings={}):
    """The receiver's host takes a small part of the link, and the sender has more in flight than any buffer holds."""
    cable = Cable(lab, driver)
    host1 = receiver(lab, cable.b, {"rnic.host_rate": "40Mbps"} | settings)
    flood = {"rnic.window": 0, "rnic.congestion_control": "none", "rnic.path_mtu": 1024}
    sender = transfer(lab, cable.a, flood | settings, count=3)
    host1.shut_down()
    return sender, host1


@pytest.mark.parametrize("driver, settings, pauses", [
    (IXGBE, {}, "software"), (HNS3, {}, "nic"), (MLX5 + " open-mac", {"port.eth0.pauses": "software"}, "software")])
def test_overload_is_lossless_where_the_driver_allows(lab, driver, settings, pauses):
    sender, host1 = overload(lab, driver, settings)

    assert nic_of(host1)["pauses"] == pauses and host1.summary["rnic"]["pause_frames"] > 0
    assert (sender.summary["rnic"]["pause_frames_received"] > 0) == (pauses == "software")
    assert nic_of(host1)["xstats"].get("pfc_priorities") == (1 << 3 if pauses == "nic" else None)
    assert sender.summary["rnic"]["retransmitted_packets"] == 0 and "dropped: nothing" in host1.stdout


@pytest.mark.parametrize("driver", [I40E, MLX5])
def test_port_that_cannot_pause_is_not_lossless(lab, driver):
    near, cable = lab.memif(), Cable(lab, driver)
    switch = lab.switch("tor0", tor(0, 4, cable.a, near.server)
                        | {"port.host1.rate": "40Mbps", "switch.buffer": "1MiB"})
    receiver(lab, near.client)
    transfer(lab, cable.b, {"rnic.window": 1024, "rnic.congestion_control": "none", "rnic.ack_timeout": "500ms"},
             count=2)

    assert switch.shut_down()["switch"]["pause_frames"] == 0 and switch.drops["buffer_full"] > 0
    assert nic_of(switch, "host0")["lossless"] is False
    assert f"port host0: not lossless, since {driver.split()[0]}" in switch.stderr


def test_a_nics_own_discards_show(lab):
    """The receiver is told that its NIC makes pauses, and it does not."""
    sender, host1 = overload(lab, MLX5, {"port.eth0.pauses": "nic"})

    discards = nic_of(host1)["xstats"]["rx_phy_discard_packets"]
    assert discards > 0 and f"eth0's rx_phy_discard_packets {discards}" in host1.stdout


@pytest.mark.parametrize("driver", [BNXT, MLX5 + " short-buffers"])
def test_jumbo_frames_pass_and_scatter_is_only_for_a_nic_that_needs_it(lab, driver):
    cable = Cable(lab, driver)
    receiver(lab, cable.b)

    assert {row["counter"]: row["value"] for row in view(lab, "host1", "xstats")}["rx_ring_mbufs"] == 1024
    transfer(lab, cable.a, count=1)


def test_speed_and_fec_reach_the_driver(lab):
    node = receiver(lab, Cable(lab, HNS3).b, {"port.eth0.speed": "1Gbps", "port.eth0.fec": "rs"})
    node.shut_down()

    fixed, one_gigabit, reed_solomon = 1 << 0, 1 << 5, 1 << 3
    xstats = nic_of(node)["xstats"]
    assert (xstats["link_speeds"], xstats["fec"]) == (fixed | one_gigabit, reed_solomon)


def test_a_speed_that_the_driver_ignores_is_warned_of(lab):
    node = receiver(lab, Cable(lab, MLX5).b, {"port.eth0.speed": "100Mbps", "port.eth0.pauses": "none"})
    node.shut_down()

    assert "the link has 1 Gb/s, so its driver has ignored `speed`" in node.stderr
    assert nic_of(node)["xstats"]["link_pauses_off"] == 1


@pytest.mark.parametrize("is_nic, key, value, message", [
    (True, "speed", "25Gbps", "speed is 25 Gb/s, but its driver offers 0.1, 1, 100 Gb/s"),
    (True, "fec", "rs", "net_ixgbe cannot set FEC"),
    (False, "speed", "25Gbps", "are for NICs"),
])
def test_what_a_device_cannot_do_is_refused(lab, is_nic, key, value, message):
    node = lab.rnic("host0", host(Cable(lab).a if is_nic else "net_null0", SUBNET, 10) | {f"port.eth0.{key}": value})

    assert node.wait() != 0 and message in node.stderr


@TWO_CPUS
@pytest.mark.parametrize("driver, queues", [(IXGBE, 2), (IXGBE + " no-rss", 1)])
def test_queues_use_rss_where_there_is_any(lab, driver, queues):
    left, right = Cable(lab, driver), Cable(lab, driver)
    switch = lab.switch("tor0", on_two_lcores(tor(0, 4, left.a, right.a)))
    host1 = receiver(lab, right.b, on_two_lcores({}))

    sender = transfer(lab, left.b, on_two_lcores({}), count=32, qps=32)

    assert sender.summary["rnic"]["retransmitted_packets"] == 0
    assert sender.summary["workloads"]["bulk"]["goodput_gbps"] < 1
    for node, port in ((switch, "host0"), (switch, "host1"), (host1, "eth0")):
        if node.status is None:
            node.shut_down()
        used = [name for name in nic_of(node, port)["xstats"] if re.match("[rt]x_q", name)]
        assert len(used) == 2 * queues


def probe(lab, cable, *flags, status):
    report = lab.run(SPINDRIFT, "probe", cable.a, cable.b, "--duration", "300ms", *flags, status=status).stdout
    table, remedies = report.split("\n\n")
    return {cells[0]: cells[1:] for cells in (re.split(r"\s{2,}", row) for row in table.splitlines()[1:])}, remedies


@pytest.mark.parametrize("driver, pauses", [(IXGBE, "pass"), (HNS3, "left to the NIC")])
def test_probe_measures_a_good_cable(lab, driver, pauses):
    """A loaded machine may not fill it, so the rate is only bounded."""
    cable = Cable(lab, driver, megabits=100)
    report = lab.start(SPINDRIFT, "probe", cable.a, cable.b)
    report.wait()

    for row in ("link( +up at 0.1 Gb/s){2}", "MTU( +9000){2}", "RoCEv2( +passes){2}", f"pause frames( +{pauses}){{2}}",
                r"overload( +lossless, \d+ KiB after a pause){2}", r"rate( +0\.(0\d|10) Gb/s){2}"):
        assert re.search(row, report.stdout)


def test_probe_passes_a_virtual_link(lab):
    link = lab.memif()
    report = lab.run(SPINDRIFT, "probe", link.server, link.client.replace("net_memif", "net_memif1"),
                     "--duration", "200ms")

    assert report.stdout.endswith("Every test passed.\n")


@pytest.mark.parametrize("cable, check, results, remedy", [
    ({"megabits": 0}, "link", ["down", "down"], "same --speed and --fec"),
    ({"mtu": 4200}, "MTU", ["4200", "4200"], "mtu = 4200"),
    ({"b": IXGBE + " keeps-roce"}, "RoCEv2", ["is lost", "passes"], "enable_roce"),
    ({"b": I40E}, "pause frames", ["pass", "are lost"], "--pauses nic"),
    ({"a": I40E}, "overload", ["is not paused in time"] * 2, 'pauses = "none"'),
    ({"a": MLX5 + " open-mac"}, "pause frames", ["pass", "pass"], 'pauses = "software"'),
])
def test_probe_finds_each_fault(lab, cable, check, results, remedy):
    rows, remedies = probe(lab, Cable(lab, **cable), "--wait", "300ms", status=1)

    assert rows[check] == results and remedy in remedies


def test_probe_is_not_fooled_by_a_deep_ring_or_by_stale_buffers(lab):
    assert "nothing passes" in lab.run(SPINDRIFT, "probe", "net_null0", "net_null1", status=1).stdout

    rows, _ = probe(lab, Cable(lab, MLX5, megabits=100), "--pauses", "nic", status=1)
    assert all(result.startswith("lost") for result in rows["overload"])


@pytest.mark.root
@pytest.mark.parametrize("has_gids", [True, False])
def test_check_looks_at_the_roce_of_a_connectx(lab, has_gids):
    device = lab.folder / "devices/0000:3b:00.0"
    (device / "infiniband/mlx5_0/ports/1/gids").mkdir(parents=True)
    (device / "driver").symlink_to("mlx5_core")
    if has_gids:
        (device / "infiniband/mlx5_0/ports/1/gids/0").touch()

    checked = lab.run("unshare", "--mount", "sh", "-ec", 'mount --bind devices /sys/bus/pci/devices; exec "$@"', "sh",
                      RNIC, "--config", ROOT / "configs/bare-metal/rnic.toml", "--check",
                      "--set", "port.eth0.device=0000:3b:00.0")

    assert ("name enable_roce value false" in checked.stderr) == has_gids


@pytest.mark.root
def test_af_xdp_works_at_the_default_mtu(lab):
    spaces = Namespace(lab), Namespace(lab)
    spaces[0].add_veth("xdp0", "xdp1", spaces[1])
    for n, space in enumerate(spaces):
        space.run(f"ip link set xdp{n} mtu 3000")
    host1 = lab.daemon([*spaces[1].enter, RNIC], "host1", host("net_af_xdp1,iface=xdp1", SUBNET, 11))
    host1.wait_until_polling()
    sender = lab.daemon([*spaces[0].enter, RNIC], "host0", host("net_af_xdp0,iface=xdp0", SUBNET, 10) | PATIENT
                        | {"rnic.path_mtu": 2048} | stream(SUBNET.host(11), count=8, size=MIB))

    assert_delivered(sender, 8, MIB)
    assert host1.shut_down()["nodes"]["host1"]["ports"]["eth0"]["mtu"] == 3000
