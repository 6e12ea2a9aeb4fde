"""Makes what plug-ins are built with: the headers, the stamp that names them, and spindrift.pc.

usage: plugin_kit.py VERSION stamp ABI_CPP PC_FILE DEPFILE
       plugin_kit.py VERSION install FOLDER
"""
import hashlib
import os
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

PC_FILE = """\
prefix=${{pcfiledir}}/../..

Name: Spindrift
Description: Plug-ins for Spindrift's switch and RNIC
Version: {version}
Requires.private: libdpdk
Cflags: -I${{prefix}}/include/spindrift -std=c++20 -fPIC -ffp-contract=off -DSPINDRIFT_ABI={abi}
Libs: -shared
"""

ABI_CPP = """\
#include "common/scheme/loader.hpp"

const std::string_view spindrift::scheme::abi = "{abi}";
"""


def headers() -> list[Path]:
    """Each kind's plugin.hpp, and all that those include."""
    found = {file for engine in ("switch", "rnic_emu") for file in (ROOT / engine).glob("*/plugin.hpp")}
    waiting = list(found)
    while waiting:
        included = {ROOT / name for name in re.findall(r'^#include "(.+)"', waiting.pop().read_text(), re.M)}
        waiting += included - found
        found |= included
    return sorted(found)


def stamp(version: str, abi_cpp: str, pc_file: str, depfile: str) -> None:
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in headers()))
    abi = f"{version}+h{digest.hexdigest()[:11]}"
    Path(abi_cpp).write_text(ABI_CPP.format(abi=abi))
    Path(pc_file).write_text(PC_FILE.format(version=version, abi=abi))
    Path(depfile).write_text(f"{abi_cpp}: " + " ".join(str(file).replace(" ", r"\ ") for file in headers()))


def install(folder: str) -> None:
    for file in headers():
        target = Path(os.environ["MESON_INSTALL_DESTDIR_PREFIX"], folder, file.relative_to(ROOT))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


if __name__ == "__main__":
    if sys.argv[2] == "stamp":
        stamp(sys.argv[1], *sys.argv[3:])
    else:
        install(sys.argv[3])
