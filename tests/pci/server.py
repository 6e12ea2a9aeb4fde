"""A QEMU guest that stands in for a server: two NUMA nodes, an IOMMU, and PCI NICs whose cables are taps."""
import hashlib
import re
import shutil
import tempfile
from pathlib import Path
from typing import Sequence

from harness import RNIC, ROOT, SPINDRIFT, SWITCH
from harness.lab import Lab
from harness.namespace import Namespace
from harness.process import Word
from interop.guest import KERNEL_OPTIONS
from interop.image import CACHE, Image, kernel_package, output

MODULE_FOLDERS = ("drivers/vfio", "drivers/uio", "drivers/virtio", "drivers/net/ethernet/intel/e1000e",
                  "virt/lib", "net/9p", "fs/9p", "fs/netfs", "fs/fscache")
# The bus of NUMA node 1, and the buses behind its two root ports.
NODE_BUS = 0x3a
ADDRESSES = ("0000:3b:00.0", "0000:3c:00.0")
ISOLATED_CPU = 2


def cached_kernel() -> Path:
    package = kernel_package()
    kept = CACHE / f"{package}-pci-{hashlib.sha256(repr(MODULE_FOLDERS).encode()).hexdigest()[:12]}"
    if kept.exists():
        return kept
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        output("apt-get", "download", package, folder=scratch)
        output("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "tree")
        modules = next(scratch.glob("tree/lib/modules/*"))
        for folder in MODULE_FOLDERS:
            shutil.copytree(modules / "kernel" / folder, scratch / "kept/lib/modules" / modules.name / folder)
        output("depmod", "--basedir", scratch / "kept", modules.name)
        shutil.copy(next(scratch.glob("tree/boot/vmlinuz-*")), scratch / "kept/vmlinuz")
        if not kept.exists():  # another run may have been quicker
            (scratch / "kept").rename(kept)
    return kept


def build_image(folder: Path) -> Image:
    kernel, root = cached_kernel(), folder / "root"
    shutil.copytree(kernel / "lib", root / "lib")
    for name in ("bin", "dev", "etc", "lab", "proc", "sys", "tmp", "usr", "var/run"):
        (root / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    shutil.copy(Path(__file__).with_name("server_init.sh"), root / "init")
    for link, target in (("bin/sh", "busybox"), ("lib64", "usr/lib64"),
                         ("lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu")):
        (root / link).symlink_to(target)
    output("sh", "-c", "find . | cpio --create --format=newc --owner=0:0 --file=../initramfs", folder=root)
    return Image(kernel / "vmlinuz", folder / "initramfs")


class Server:
    """It works in the lab's folder, and has the host's /usr, read-only.

    NIC n's cable is the tap `cable{n}`, unless the NICs are looped to each other.
    """

    def __init__(self, lab: Lab, image: Image, wires: Namespace, nics: Sequence[str], has_iommu: bool,
                 is_looped: bool = False) -> None:
        (lab.folder / "bin").mkdir()
        for program in (SWITCH, RNIC, SPINDRIFT):
            shutil.copy(program, lab.folder / "bin")
        shutil.copytree(ROOT / "configs", lab.folder / "configs")
        lab.folder.chmod(0o755)

        devices: list[Word] = ["-device", "intel-iommu,intremap=on"] if has_iommu else []
        for node in range(2):
            devices += ["-object", f"memory-backend-ram,id=ram{node},size=1G",
                        "-numa", f"node,nodeid={node},memdev=ram{node},cpus={2 * node}-{2 * node + 1}"]
        devices += ["-device", f"pxb-pcie,id=node1,bus_nr={NODE_BUS},numa_node=1"]
        for n, nic in enumerate(nics):
            wires.run(f"ip tuntap add cable{n} mode tap; echo 1 >/proc/sys/net/ipv6/conf/cable{n}/disable_ipv6;"
                      f"ip link set cable{n} mtu 9000 txqueuelen 10000 up")
            devices += ["-device", f"pcie-root-port,id=slot{n},bus=node1,chassis={n + 1}",
                        "-netdev", f"hubport,id=cable{n},hubid=0" if is_looped else
                        f"tap,id=cable{n},ifname=cable{n},script=no,downscript=no,vnet_hdr=off",
                        "-device", f"{nic},bus=slot{n},netdev=cable{n},mac=02:00:00:00:3b:0{n},romfile="]
        for tag, options in (("usr", "path=/usr,readonly=on"), ("lab", f"path={lab.folder}")):
            devices += ["-fsdev", f"local,id={tag},{options},security_model=none,multidevs=remap",
                        "-device", f"virtio-9p-pci,bus=pcie.0,fsdev={tag},mount_tag={tag}"]
        self.qemu = lab.start(
            *wires.enter, "qemu-system-x86_64", "-accel", "tcg", "-machine", "q35", "-cpu", "Nehalem",
            "-smp", "4,sockets=2", "-m", "2G", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
            "-kernel", image.kernel, "-initrd", image.initramfs,
            "-append", f"{KERNEL_OPTIONS} intel_iommu=on iommu=pt isolcpus={ISOLATED_CPU}", *devices)
        self._read_up_to = 0
        self.read("guest is ready\n")

    def run(self, command: str) -> str:
        self.qemu.type(command)
        text, status = self.read(r"(?s)(.*?)exit status (\d+)\n").groups()
        assert status == "0", f"`{command}` ended with status {status}:\n{text}"
        return text

    def start_daemon(self, command: str) -> None:
        self.run(f"({command} & echo $! >/tmp/pid; wait $!; echo $? >/tmp/status) >/tmp/log 2>&1 &"
                 " until grep -qs polling /tmp/log || [ -e /tmp/status ]; do sleep 0.5; done;"
                 " cat /tmp/log; [ ! -e /tmp/status ]")

    def stop_daemon(self) -> None:
        self.run("kill $(cat /tmp/pid); until [ -s /tmp/status ]; do sleep 0.2; done; cat /tmp/log;"
                 " status=$(cat /tmp/status); rm /tmp/log /tmp/status; exit $status")

    def read(self, pattern: str) -> re.Match[str]:
        found = self.qemu.wait_until(lambda: re.compile(pattern).search(self.qemu.stdout, self._read_up_to),
                                     f"the guest to print /{pattern}/")
        self._read_up_to = found.end()
        return found
