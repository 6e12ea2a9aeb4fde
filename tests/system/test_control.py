"""Looking at and changing running nodes: ctl, SIGHUP, top and the metrics."""
import json
import os
import pty
import re
import signal
import socket
import stat
import subprocess
import termios
import time
import urllib.request

import pytest
from scapy.utils import RawPcapReader

from harness import CPUS, SPINDRIFT
from harness.daemon import as_toml
from harness.process import wait_until
from harness.scenario import Run, leaf_spine, star, table, workload
from harness.topology import SUBNETS, host, stream, tor, uplinks
from harness.verbs import free_tcp_port
from system.rack import PATIENT, Rack

SUBNET = SUBNETS[4]
ENDLESS = {"size": "64KiB", "duration": "600s", "depth": 8}


def ctl(lab, node, *command, status=0):
    return lab.run(SPINDRIFT, "ctl", node, *command, status=status)


def rows(lab, node, view, key):
    return {row[key]: row for row in json.loads(ctl(lab, node, view, "--json").stdout)}


def counter(lab, node, name):
    return rows(lab, node, "counters", "counter")[name]["value"]


def wait_for_growth(read, by):
    before = read()
    wait_until(lambda: read() >= before + by, f"growth by {by}")


def stop_verified(sender):
    summary = sender.shut_down()
    for result in summary["workloads"].values():
        assert result["bytes"] > 0
        assert (result["failed"], result["corrupt_bytes"]) == (0, 0)
    return summary


class Busy:
    """A rack in which host0 sends until it is stopped."""

    def __init__(self, lab, switch={}, sender={}):
        rack = Rack(lab)
        self.switch = rack.start_switch({"port.host1.rate": "200Mbps"} | switch)
        self.receiver = rack.start_receiver()
        self.sender = rack.start_sender(sender, **ENDLESS)
        wait_for_growth(lambda: counter(lab, "host1", "received_bytes"), 100_000)


def test_weights_change_during_a_verified_transfer(lab):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    sender = rack.start_sender({"rnic.scheduler": "palos", "port.eth0.rate": "100Mbps", "tenant.a.weight": 1,
                                "tenant.b.weight": 1} | stream(SUBNET[0].host(11), "other", tenant="b", **ENDLESS),
                               tenant="a", **ENDLESS)

    def ratio():
        def sent():
            tenants = rows(lab, "host0", "tenants", "tenant")
            return tenants["a"]["acknowledged_bytes"], tenants["b"]["acknowledged_bytes"]
        wait_for_growth(lambda: min(sent()), 200_000)
        before = sent()
        wait_for_growth(lambda: sum(sent()), 12_000_000)
        return (lambda a, b: (a - before[0]) / (b - before[1]))(*sent())

    assert ratio() == pytest.approx(1, rel=0.15)
    assert ctl(lab, "host0", "set", "tenant.a.weight=4").stdout == "changed tenant.a.weight\n"
    assert ratio() == pytest.approx(4, rel=0.15)
    ctl(lab, "host0", "set", "workload.other.weight=7")
    assert {row["tenant"]: row["weight"] for row in rows(lab, "host0", "qps", "qpn").values()} == {"a": 1, "b": 7}
    stop_verified(sender)


def test_a_fault_comes_and_goes_during_a_verified_transfer(lab):
    busy = Busy(lab)
    assert counter(lab, "tor0", "drops.fault") == 0

    ctl(lab, "tor0", "set", "fault.f.kind=loss", "fault.f.port=host1", "fault.f.probability=0.01")
    wait_for_growth(lambda: counter(lab, "tor0", "drops.fault"), 10)
    ctl(lab, "tor0", "unset", "fault.f")
    lost = counter(lab, "tor0", "drops.fault")
    wait_for_growth(lambda: counter(lab, "host1", "received_bytes"), 3_000_000)

    assert stop_verified(busy.sender)["rnic"]["retransmitted_packets"] >= 10
    assert busy.switch.shut_down()["switch"]["drops"]["fault"] == lost >= 10


@pytest.mark.parametrize("lcores", [1, min(len(CPUS), 2)], ids=["one-lcore", "two-lcores"])
@pytest.mark.lcores
def test_a_route_and_a_link_change_during_a_verified_transfer(lab, lcores):
    hosts, ups = [lab.memif(), lab.memif()], [lab.memif(), lab.memif()]
    for side in range(2):
        lab.switch(f"tor{side}", tor(side, 4, hosts[side].server) | uplinks(side, 4, *ups)
                   | {"route.far.ports": ["up0"], "port.host0.rate": "200Mbps", "dpdk.lcores": CPUS[:lcores]})
    lab.rnic("host1", host(hosts[1].client, SUBNET[1], 11))
    sender = lab.rnic("host0", host(hosts[0].client, SUBNET[0], 10) | PATIENT | stream(SUBNET[1].host(11), **ENDLESS))

    def sent(port):
        return rows(lab, "tor0", "ports", "port")[port]["tx_packets"]

    wait_for_growth(lambda: sent("up0"), 500)
    assert sent("up1") == 0
    ctl(lab, "tor0", "set", "route.far.ports=up1")
    wait_for_growth(lambda: sent("up1"), 500)
    left = sent("up0")
    wait_for_growth(lambda: sent("up1"), 500)
    assert sent("up0") == left

    ctl(lab, "tor0", "set", 'route.far.ports=["up0", "up1"]')
    ctl(lab, "tor0", "link", "up1", "down")
    assert rows(lab, "tor0", "routes", "prefix")[SUBNET[1].prefix]["live_ports"] == ["up0"]
    wait_for_growth(lambda: sent("up0"), 500)
    ctl(lab, "tor0", "link", "up1", "up")
    assert rows(lab, "tor0", "ports", "port")["up1"]["link"] == "up"
    stop_verified(sender)


def test_thresholds_change(lab):
    Busy(lab, {"switch.ecn.enabled": False}, {"rnic.congestion_control": "none"})
    assert counter(lab, "tor0", "ecn_marked") == 0
    threshold = counter(lab, "tor0", "pause_threshold_bytes")

    ctl(lab, "tor0", "set", "switch.ecn.enabled=true", "switch.ecn.kmin=1KB", "switch.ecn.kmax=2KB",
        "switch.pfc.alpha=0.002")

    wait_for_growth(lambda: counter(lab, "tor0", "ecn_marked"), 10)
    wait_for_growth(lambda: counter(lab, "tor0", "pause_frames"), 2)
    assert counter(lab, "tor0", "pause_threshold_bytes") < threshold / 10


@pytest.mark.parametrize("command, complaint", [
    ("set switch.ecn.pmax=0.5 switch.ecn.kmin=banana", "switch.ecn.kmin"),
    ("set switch.ecn.pmax=0.5 port.host1.rate=1Gbps", "port.host1.rate cannot change without a restart"),
    ("set switch.ecn.pmax=0.5 route.r.prefix=10.0.0.0/8 route.r.ports=nowhere", "nowhere"),
    ("set switch.ecn.pmx=0.5", "pmax"),
    ("set port.extra.device=net_null0", "without a restart"),
    ("unset fault.absent", "no such key or table"),
    ("link host7 down", "host0"),
    ("link host1 sideways", "does not take these arguments"),
    ("show link host1 down", "`show` does not take these arguments"),
    ("show set log.level=debug", "`show` does not take these arguments"),
    ("capture start ../out host1", "cannot have"),
    ("prots", 'did you mean "ports"'),
])
def test_a_bad_change_is_refused_whole(lab, command, complaint):
    Rack(lab).start_switch()
    before = ctl(lab, "tor0", "config").stdout

    assert complaint in ctl(lab, "tor0", *command.split(), status=2).stderr
    assert ctl(lab, "tor0", "config").stdout == before


def test_a_refused_change_replaces_no_capture(lab):
    Rack(lab).start_switch()
    kept = lab.write("out/tor0/a.pcap", "keep")
    (lab.folder / "out/tor0/b.pcap").mkdir()

    ctl(lab, "tor0", "set", "capture.a.port=host0", "capture.b.port=host1", status=2)

    assert kept.read_text() == "keep"


def test_values_outlast_being_switched_off_and_a_reload_undoes_all(lab):
    rack = Rack(lab)
    rack.start_switch()
    rack.start_receiver()
    for edits in (("switch.ecn.kmin=50KB", "switch.ecn.kmax=200KB"), ("switch.ecn.enabled=false",),
                  ("switch.ecn.enabled=true",)):
        ctl(lab, "tor0", "set", *edits)
    assert 'kmin = "50KB"' in ctl(lab, "tor0", "config").stdout

    assert "has no effect" in ctl(lab, "host1", "set", "tenant.new.weight=3").stdout
    assert rows(lab, "host1", "tenants", "tenant")["new"]["weight"] == 3
    ctl(lab, "host1", "reload")
    assert rows(lab, "host1", "tenants", "tenant")["new"]["weight"] == 1


@pytest.mark.parametrize("link", ["0 2 50Mbps 1us 0", "0 2 200Mbps 2us 0"], ids=["rate", "delay"])
def test_an_edited_topology_file_is_not_taken_on(lab, link):
    file = lab.write("net.txt", "3 1 2\n2\n0 2 200Mbps 1us 0\n1 2 200Mbps 1us 0\n")
    Run(lab, table("topology", kind="file", file=str(file)), "--clock", "live")
    wait_until((lab.folder / "run/fabric.ctl").exists, "the socket")
    file.write_text(f"3 1 2\n2\n{link}\n1 2 200Mbps 1us 0\n")

    assert "topology" in ctl(lab, "fabric", "set", "log.level=debug", status=2).stderr
    assert rows(lab, "fabric/leaf0", "ports", "port")["host0"]["gbps"] == 0.2


def test_sighup_reloads_a_good_config_and_refuses_a_bad_one(lab):
    busy = Busy(lab)
    file = lab.folder / "tor0.toml"
    good = file.read_text()
    fault = as_toml(table("fault.f", kind="loss", port="host1", probability=0.01))

    for bad, complaint in ((fault + "switch.ecn.pmax = 7\n", r"tor0\.toml:\d+: switch\.ecn\.pmax"),
                           (fault + "[", r"tor0\.toml:\d+"), (fault + "seed = 5\n", "seed cannot change")):
        refusals = busy.switch.stderr.count("the old config stays")
        file.write_text(good + bad)
        os.kill(busy.switch.pid, signal.SIGHUP)
        busy.switch.wait_until(lambda: busy.switch.stderr.count("the old config stays") > refusals, "a refusal")
        busy.switch.wait_for_output(complaint)
    wait_for_growth(lambda: counter(lab, "host1", "received_bytes"), 2_000_000)
    assert counter(lab, "tor0", "drops.fault") == 0

    file.write_text(good + fault)
    os.kill(busy.switch.pid, signal.SIGHUP)
    wait_for_growth(lambda: counter(lab, "tor0", "drops.fault"), 3)
    stop_verified(busy.sender)


def test_a_capture_starts_and_stops(lab):
    Busy(lab)
    file = lab.folder / "out/tor0/a look.pcap"

    ctl(lab, "tor0", "capture", "start", "a look", "host1")
    wait_until(lambda: file.stat().st_size > 100_000, "frames in the capture")
    ctl(lab, "tor0", "capture", "stop", "a look")
    size = file.stat().st_size
    wait_for_growth(lambda: counter(lab, "host1", "received_bytes"), 1_000_000)

    assert file.stat().st_size == size
    frames = list(RawPcapReader(str(file)))
    assert 24 + sum(16 + len(data) for data, _ in frames) == size
    assert abs(frames[0][1].sec - time.time()) < 300


def test_the_tables(lab):
    group = {"multicast.g.address": "198.19.0.1"}
    members = 'multicast.g.members=[{address="198.18.0.10", qpn=17}, {address="198.18.0.11", qpn=18}]'
    rack = Rack(lab)
    rack.start_switch(group, "--set", members)
    rack.start_receiver()
    rack.start_sender(**ENDLESS)
    wait_for_growth(lambda: counter(lab, "host1", "received_bytes"), 100_000)

    (ours,), (theirs,) = (rows(lab, node, "qps", "qpn").values() for node in ("host0", "host1"))
    assert (ours["state"], ours["peer"], ours["peer_qpn"]) == ("rts", "198.18.0.11", theirs["qpn"])
    assert rows(lab, "host0", "neighbours", "address")["198.18.0.11"]["mac"] == "02:04:c6:12:00:0b"
    assert rows(lab, "host0", "routes", "prefix")["0.0.0.0/0"]["gateway"] == "198.18.0.1"
    assert rows(lab, "tor0", "groups", "address")["198.19.0.1"]["members"] == ["198.18.0.10#17", "198.18.0.11#18"]
    queues = json.loads(ctl(lab, "tor0", "show", "queues", "--json").stdout)
    assert any((row["port"], row["priority"]) == ("host1", 3) and row["tx_packets"] > 90 for row in queues)
    assert re.search(r"^node +port +link .*\ntor0 +host0 +up ", ctl(lab, "tor0", "ports").stdout)
    assert "host0, host1, tor0" in ctl(lab, "tor1", "ports", status=2).stderr


def test_a_live_scenario_is_controlled_by_node_and_as_a_whole(lab):
    scenario = leaf_spine(2, 2, 1, rate="200Mbps") | workload("stream", from_=0, to=1, **ENDLESS)
    run = Run(lab, scenario, "--clock", "live")

    def received():
        return counter(lab, "fabric/host1", "received_bytes")

    wait_for_growth(received, 100_000)
    ports = rows(lab, "fabric/leaf0", "ports", "port")
    used, spare = sorted(("spine0", "spine1"), key=lambda name: -ports[name]["tx_packets"])
    ctl(lab, "fabric/leaf1", "link", used, "down")
    wait_for_growth(lambda: rows(lab, "fabric/leaf0", "ports", "port")[spare]["tx_bytes"], 1_000_000)
    assert rows(lab, "fabric/leaf0", "routes", "prefix")["198.18.1.0/24"]["ports"] == [spare]
    ctl(lab, f"fabric/{used}", "link", "leaf1", "up")
    assert rows(lab, "fabric/leaf0", "routes", "prefix")["198.18.1.0/24"]["ports"] == ["spine0", "spine1"]
    assert len(rows(lab, "fabric", "nodes", "node")) == 6
    assert ctl(lab, "fabric", "reload").stdout == "nothing has changed\n"
    wait_for_growth(received, 1_000_000)

    run.process.stop()
    assert run.finish().summary["workloads"]["w"]["corrupt_bytes"] == 0


def test_metrics_by_telemetry_and_by_prometheus(lab):
    port, odd = free_tcp_port(), 'x"\\<b>'
    busy = Busy(lab, {"metrics.port": port, f"port.{json.dumps(odd)}.device": "net_pcap0,tx_pcap=/dev/null"})
    stop_verified(busy.sender)
    busy.receiver.shut_down()

    asked = lab.run("sh", "-c", "printf '/spindrift/counters\\n/spindrift/port,host1\\n/spindrift/ports\\n'"
                    " | /usr/bin/python3 /usr/bin/dpdk-telemetry.py -f spindrift-tor0")
    answers = {key: value for line in asked.stdout.splitlines() for key, value in json.loads(line).items()}
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        metrics = dict(line.rsplit(" ", 1) for line in page.read().decode().splitlines() if not line.startswith("#"))
    listeners = lab.run("ss", "-Hltn", f"sport = :{port}").stdout.split()[3::5]
    summary = busy.switch.shut_down()

    sent = summary["nodes"]["tor0"]["ports"]["host1"]["tx_bytes"]
    assert answers["/spindrift/port"]["tx_bytes"] == sent > 100_000
    assert answers["/spindrift/counters"]["rx_packets"] == summary["switch"]["rx_packets"]
    assert odd in answers["/spindrift/ports"]
    assert float(metrics['spindrift_port_tx_bytes_total{node="tor0",port="host1"}']) == sent
    assert metrics[r'spindrift_port_up{node="tor0",port="x\"\\<b>"}'] == "1"
    assert float(metrics['spindrift_lcore_busy_seconds_total{lcore="0"}']) > 0
    assert listeners == [f"127.0.0.1:{port}"]


def test_stuck_clients_stall_neither_forwarding_nor_other_clients(lab):
    port = free_tcp_port()
    busy = Busy(lab, sender={"metrics.port": port} | stream(SUBNET[0].host(11), "idle", qps=5000, count=5000, size=1,
                                                            start="600s"))
    wait_until(lambda: len(rows(lab, "host0", "qps", "qpn")) == 5001, "the QPs")
    path = lab.folder / "run/host0.ctl"
    stuck = [socket.socket(socket.AF_UNIX) for _ in range(50)]
    for number, client in enumerate(stuck):
        client.connect(str(path))
        client.send(b"\0json\0qps\0\n" if number >= 48 else b"\0text\0set\0log.level=error\0")
        if number >= 45:
            client.shutdown(socket.SHUT_WR)  # Two never read their long answer, and three sent half a command.
    stuck.append(socket.create_connection(("127.0.0.1", port)))

    wait_for_growth(lambda: counter(lab, "host0", "tx_bytes"), 3_000_000)

    assert 'level = "info"' in ctl(lab, "host0", "config").stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert busy.sender.shut_down()["workloads"]["bulk"]["corrupt_bytes"] == 0
    assert not path.exists()
    for client in stuck:
        client.close()


def test_top_shows_rates_and_useful_load(lab):
    busy = Busy(lab)
    screen = lab.run(SPINDRIFT, "top", "tor0", "--count", "1").stdout
    assert 20 < float(re.search(r"^host1 +\S+ +([\d.]+)M", screen, re.MULTILINE)[1]) <= 210

    stop_verified(busy.sender)
    screen = lab.run(SPINDRIFT, "top", "tor0", "--count", "1", "--interval", "200ms").stdout
    assert re.search(r"lcore 0 +\[ +\] +0%", screen)


def test_top_fits_the_terminal(lab):
    Run(lab, star(20, rate="100Mbps") | workload("stream", from_=19, to=18, **ENDLESS), "--clock", "live")
    wait_for_growth(lambda: counter(lab, "fabric/host18", "received_bytes"), 100_000)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (12, 100))

    subprocess.run([SPINDRIFT, "top", "fabric", "--count", "1", "--interval", "300ms"], stdout=theirs,
                   env=lab.environment, check=True, timeout=120)

    screen = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert screen.count("\n") < 12
    assert max(map(len, re.sub(r"\x1b\[[?\d]*[A-Za-z]", "", screen).splitlines())) <= 80
    assert "host19:leaf0" in screen and re.search(r"and \d+ quieter ports", screen)


def test_log_levels(lab):
    switch = Rack(lab).start_switch()
    ctl(lab, "tor0", "ports")
    ctl(lab, "tor0", "set", "log.level=debug")
    ctl(lab, "tor0", "routes")
    ctl(lab, "tor0", "set", "log.level=warning")

    switch.shut_down()
    assert "debug: ctl: routes" in switch.stderr
    assert "ctl: ports" not in switch.stderr and "stopping" not in switch.stderr
