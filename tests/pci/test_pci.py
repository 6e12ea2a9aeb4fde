"""The daemons drive emulated PCI NICs with DPDK's own drivers and hugepages. Their peers are RNICs outside."""
import json
import re

import pytest

from harness import RNIC
from harness.daemon import as_toml
from harness.namespace import Namespace
from harness.topology import SUBNETS, host, stream, tor
from pci.server import ADDRESSES, ISOLATED_CPU, Server, build_image
from system.rack import KIB, PATIENT, assert_delivered

pytestmark = pytest.mark.root

SUBNET = SUBNETS[4][0]
COUNT, SIZE = 16, 256 * KIB
# An emulated CPU answers late, and that is not loss.
SLOW_PEER = PATIENT | {"rnic.path_mtu": 4096, "rnic.ack_timeout": "2s"}
BIND = f"dpdk-devbind.py --bind=%s {' '.join(ADDRESSES)}"
VIRTIO = "virtio-net-pci,disable-legacy=on,iommu_platform=on"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


def outside_rnic(lab, wires, cable, number, settings={}):
    device = f"net_af_packet0,iface=cable{cable},framesz=16384,blocksz=16384"
    return lab.daemon([*wires.enter, RNIC], f"host{number}", host(device, SUBNET, number) | SLOW_PEER | settings)


def summary_of(lab, name):
    summary = json.loads((lab.folder / "out" / name / "summary.json").read_text())
    assert summary["nodes"][name]["mbufs_leaked"] == 0
    return summary


def hugepages_in_use(server):
    total, free = server.run("cd /sys/devices/system/node/node1/hugepages/*-2048kB; cat nr_hugepages free_*").split()
    return int(total) - int(free)


@pytest.mark.parametrize("nic, driver", [("e1000e", "vfio-pci"), (VIRTIO, "vfio-pci"), ("e1000e", "uio_pci_generic")],
                         ids=["e1000e-vfio", "virtio-vfio", "e1000e-uio"])
def test_switch_forwards_between_two_nics(lab, image, nic, driver):
    wires = Namespace(lab)
    server = Server(lab, image, wires, [nic, nic], has_iommu=driver == "vfio-pci")
    server.run(f"dpdk-hugepages.py --pagesize 2M --node 1 --reserve 512M && modprobe {driver} && {BIND % driver}")
    lab.write("tor0.toml", as_toml(tor(0, 4, *ADDRESSES) | {"dpdk.lcores": [ISOLATED_CPU]}))
    server.start_daemon("spindrift-switch --config tor0.toml")
    assert hugepages_in_use(server) > 0

    outside_rnic(lab, wires, 1, 11).wait_until_polling()
    for op in ("write", "read", "send"):
        sender = outside_rnic(lab, wires, 0, 10, stream(SUBNET.host(11), op=op, count=COUNT, size=SIZE))
        assert_delivered(sender, COUNT, SIZE)
    server.stop_daemon()

    ports = summary_of(lab, "tor0")["nodes"]["tor0"]["ports"]
    assert ports["host1"]["tx_bytes"] > 2 * COUNT * SIZE and ports["host0"]["tx_bytes"] > COUNT * SIZE
    for port in ports.values():
        assert (port["nic"]["pauses"], port["nic"]["speed_gbps"]) == ("software", 1 if nic == "e1000e" else None)
        assert port["nic"]["xstats"]["rx_good_packets"] > 0
    assert hugepages_in_use(server) == 0


@pytest.mark.parametrize("nic", ["e1000e", VIRTIO], ids=["e1000e", "virtio"])
def test_probe_on_two_nics_with_one_cable(lab, image, nic):
    """An emulated CPU need not fill the link, so the rate may fail."""
    server = Server(lab, image, Namespace(lab), [nic, nic], has_iommu=True, is_looped=True)
    server.run(f"dpdk-hugepages.py --pagesize 2M --node 1 --reserve 512M && modprobe vfio-pci && {BIND % 'vfio-pci'}")

    report = server.run(f"spindrift probe {' '.join(ADDRESSES)} --mtu 4200; [ $? -le 1 ]")

    for row in (r"link( +up( at 1 Gb/s)?){2}", "MTU( +4200){2}", "RoCEv2( +passes){2}", "pause frames( +pass){2}",
                r"overload( +lossless, \d+ KiB after a pause){2}"):
        assert re.search(row, report)


def test_check_leads_an_ordinary_user_to_a_working_rnic(lab, image):
    wires = Namespace(lab)
    server = Server(lab, image, wires, ["e1000e", "e1000e"], has_iommu=True)
    (lab.folder / "out").mkdir()
    (lab.folder / "out").chmod(0o777)
    rnic = ("/usr/bin/setpriv --reuid=1000 --regid=1000 --clear-groups spindrift-rnic"
            " --config configs/bare-metal/rnic.toml")

    def findings(before="true", flags=""):
        return server.run(f"{before} && {rnic} {flags} --check 2>&1 >/dev/null")

    assert ADDRESSES[0] in server.run("modprobe e1000e && dpdk-devbind.py --status")
    found = findings(flags="--set dpdk.lcores=[1]")
    for finding in ("bound to the kernel's e1000e", "no hugepages are free", "CPU 1 is not isolated",
                    "on NUMA node 1 and CPU 1 is not"):
        assert finding in found
    server.run(f"modprobe vfio-pci && {BIND % 'vfio-pci'}")
    found = findings("dpdk-hugepages.py --pagesize 2M --node 0 --reserve 8M")
    for finding in ("its NUMA node has no free hugepages", "you may not open /dev/vfio/", "ulimit -l"):
        assert finding in found
    server.run("dpdk-hugepages.py --pagesize 2M --node 1 --reserve 512M && chown 1000 /dev/vfio/[0-9]*")
    assert findings("ulimit -l unlimited") == ""

    refusal = server.run(f"ulimit -l unlimited; {rnic} --set dpdk.mbufs=100000; [ $? = 2 ]")
    assert re.search(r"cannot allocate 100000 mbufs in \d+ MiB", refusal)
    server.start_daemon(f"ulimit -l unlimited; {rnic}")
    for op in ("write", "read"):
        sender = outside_rnic(lab, wires, 0, 11, stream(SUBNET.host(10), op=op, count=COUNT, size=SIZE))
        assert_delivered(sender, COUNT, SIZE)
    server.stop_daemon()

    assert summary_of(lab, "rnic")["rnic"]["received_bytes"] >= COUNT * SIZE
