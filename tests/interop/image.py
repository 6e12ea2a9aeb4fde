"""Makes what a guest boots: Debian's kernel, and an initramfs of this machine's own RDMA tools."""
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.examples import build_example
from harness.process import Word

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spindrift" / "guest-kernel"
# Soft-RoCE asks for crc32_generic by name at run time, so no dependency leads to it.
MODULES = ("virtio_pci", "virtio_net", "crc32_generic", "rdma_rxe", "rdma_ucm")
PROGRAMS = ("rdma", "rping", "ibv_rc_pingpong", "ibv_uc_pingpong", "ibv_ud_pingpong", "mckey", "rstream",
            "ib_write_bw", "ib_read_bw", "ib_send_bw", "ib_atomic_bw")
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


@dataclass(frozen=True)
class Image:
    kernel: Path
    initramfs: Path


def output(*command: Word, folder: Path = Path("/"), stdin: str = "") -> str:
    environment = {**os.environ, "PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
    result = subprocess.run(command, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)
    if result.returncode != 0:
        raise ChildProcessError(f"{' '.join(map(str, command))} failed: {result.stderr}")
    return result.stdout


def kernel_package() -> str:
    found = re.search(r"Depends: (linux-image-\S+)", output("apt-cache", "depends", "linux-image-amd64"))
    if not found:
        raise LookupError("apt knows no kernel for the guests; run apt-get update")
    return found[1]


def module_name(file: Path) -> str:
    return file.name.partition(".")[0].replace("-", "_")


def modules_in_load_order(tree: Path) -> list[Path]:
    files = {module_name(file): file for file in tree.rglob("*.ko*")}
    built_in = {module_name(Path(line)) for line in next(tree.rglob("modules.builtin")).read_text().split()}
    ordered: list[Path] = []

    def add(name: str) -> None:
        file = files[name.replace("-", "_")]
        if file not in ordered:
            for dependency in re.findall(r"[\w-]+", output("modinfo", "--field=depends", file)):
                add(dependency)
            ordered.append(file)

    for name in MODULES:
        if name not in built_in:
            add(name)
    return ordered


def fetch_kernel(package: str, into: Path) -> None:
    """Downloads the package without installing it, and keeps the kernel and the modules that guests load."""
    with tempfile.TemporaryDirectory(dir=into.parent) as name:
        scratch = Path(name)
        output("apt-get", "download", package, folder=scratch)
        output("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch / "tree")
        kept = scratch / "kept"
        (kept / "modules").mkdir(parents=True)
        for number, module in enumerate(modules_in_load_order(scratch / "tree")):
            code = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
            (kept / "modules" / f"{number:02}-{module_name(module)}.ko").write_bytes(code)
        shutil.copy(next(scratch.glob("tree/boot/vmlinuz-*")), kept / "vmlinuz")
        if not into.exists():  # another run may have been quicker
            kept.rename(into)


def cached_kernel() -> Path:
    package = kernel_package()
    folder = CACHE / f"{package}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        fetch_kernel(package, folder)
    return folder


def install_with_libraries(file: Path, root: Path) -> None:
    for path in (str(file), *re.findall(r"(/\S+) \(0x", output("ldd", file))):
        target = root / path.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def build_image(folder: Path) -> Image:
    kernel, root = cached_kernel(), folder / "root"
    shutil.copytree(kernel / "modules", root / "modules")
    for name in ("bin", "dev", "proc", "sys", "tmp", "etc/libibverbs.d"):
        (root / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    (root / "bin/sh").symlink_to("busybox")
    shutil.copy(Path(__file__).with_name("guest_init.sh"), root / "init")
    shutil.copy(Path(__file__).with_name("guest_join.sh"), root / "bin/join")
    build_example("multicast", root / "bin")
    build_example("windows", root / "bin", Path(__file__).parent)
    (root / "etc/libibverbs.d/rxe.driver").write_text("driver rxe\n")

    loaded_at_run_time = (*LIBRARIES.glob("libibverbs/librxe-*.so"), LIBRARIES / "libgcc_s.so.1")
    for file in (*(Path("/usr/bin", name) for name in PROGRAMS), *loaded_at_run_time):
        install_with_libraries(file, root)

    listing = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    output("cpio", "--create", "--format=newc", "--owner=0:0", f"--file={folder / 'initramfs'}",
           folder=root, stdin=listing)
    return Image(kernel / "vmlinuz", folder / "initramfs")
