"""Runs a private OVS-DPDK that only routes, in and out of the looping port. It never meets the system's own OVS."""
import os
import re
import time
from functools import partial
from pathlib import Path

from bench import looping_port
from bench.benchmark import Contender, Running, require
from harness import CPUS
from harness.lab import Lab
from harness.namespace import Namespace
from harness.topology import TOR_MACS

VSWITCHD = Path("/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk")
DATABASE_SERVER = Path("/usr/sbin/ovsdb-server")
SCHEMA = Path("/usr/share/openvswitch/vswitch.ovsschema")
ROUTE = (f"ip,dl_dst={TOR_MACS[0]},nw_dst={looping_port.FAR.prefix},"
         f"actions=dec_ttl,mod_dl_src:{TOR_MACS[0]},mod_dl_dst:{TOR_MACS[1]},in_port")


def obstacle() -> str | None:
    if not VSWITCHD.exists():
        return "the package openvswitch-switch-dpdk is not installed"
    return None if os.geteuid() == 0 else "OVS needs root, for a tap in a network namespace of its own"


def start(lab: Lab, caches: list[str]) -> None:
    lab.environment |= {f"OVS_{folder}DIR": str(lab.folder) for folder in ("RUN", "DB", "LOG", "SYSCONF")}
    namespace = Namespace(lab)
    lab.run("ovsdb-tool", "create", "conf.db", SCHEMA)
    server = lab.start(*namespace.enter, DATABASE_SERVER, "conf.db", "--remote=punix:db.sock", "-vsyslog:off")
    server.wait_until((lab.folder / "db.sock").exists, "its socket to appear")
    options = ["dpdk-init=true", f"pmd-cpu-mask={1 << CPUS[-1]:x}", *caches,
               'dpdk-extra="--no-huge --legacy-mem -m 1024 --no-pci --no-shconf --no-telemetry"',
               "per-port-memory=true"]
    lab.run("ovs-vsctl", "--no-wait", "init", "--", "set", "Open_vSwitch", ".",
            *(f"other_config:{option}" for option in options))
    lab.start(*namespace.enter, VSWITCHD, "--unixctl=switch.ctl", "-vsyslog:off")
    lab.run("ovs-vsctl", "add-br", "tor", "--", "set", "Bridge", "tor", "datapath_type=netdev", "fail_mode=secure")
    lab.run("ovs-ofctl", "add-flow", "tor", ROUTE)
    lab.run("ovs-vsctl", "add-port", "tor", "loop", "--", "set", "Interface", "loop", "type=dpdk",
            f'options:dpdk-devargs="{looping_port.device(lab)}"')


def read_port(lab: Lab) -> tuple[float, int, int]:
    """The time by OVS's own clock, and the frames received and sent."""
    text = lab.run("ovs-ofctl", "-O", "OpenFlow13", "dump-ports", "tor", "loop").stdout
    found = re.search(r"rx pkts=(\d+).*tx pkts=(\d+).*duration=([\d.]+)s", text, re.DOTALL)
    assert found, text
    return float(found[3]), int(found[1]), int(found[2])


def routing(lab: Lab, caches: list[str]) -> Running:
    start(lab, caches)
    time.sleep(0.5)  # Its caches fill.

    def rate(seconds: float) -> float:
        before = read_port(lab)
        time.sleep(seconds)
        elapsed, received, sent = (end - begin for begin, end in zip(before, read_port(lab)))
        require(sent > 0 and abs(received - sent) < 0.001 * sent, f"OVS received {received} frames and sent {sent}")
        return sent / elapsed / 1e6

    def check() -> None:
        flows = lab.run("ovs-appctl", "-t", lab.folder / "switch.ctl", "dpctl/dump-flows").stdout
        require("ttl=63" in flows and f"dst={TOR_MACS[1]}" in flows, f"OVS did not route the frames: {flows}")
    return Running(rate, check)


ROUTING: dict[str, Contender] = {
    "OVS-DPDK, exact-match cache": partial(routing, caches=["emc-insert-inv-prob=1"]),
    "OVS-DPDK, megaflows only": partial(routing, caches=["emc-insert-inv-prob=0"]),
}
