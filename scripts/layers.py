"""Checks that each folder includes only the layers below it."""
from pathlib import Path
from typing import Optional

from sources import included_headers

MAY_INCLUDE: dict[str, list[str]] = {
    "common/os": [],
    "common/wire": [],
    "common/core": ["common/wire"],
    "common/config": ["common/wire", "common/core"],
    "common/capture": ["common/wire", "common/core"],
    "common/dpdk": ["common/wire", "common/core", "common/capture"],
    "switch": ["common/wire", "common/core", "common/config"],
    "rnic_emu/verbs": ["common/os", "common/wire", "common/core", "rnic_emu"],
    "rnic_emu": ["common/wire", "common/core", "common/config"],
}
UNRESTRICTED = ("apps", "examples", "tests")


def layer_of(file: Path) -> Optional[str]:
    return next((layer for layer in (*MAY_INCLUDE, *UNRESTRICTED) if file.is_relative_to(layer)), None)


def violations(file: Path) -> list[str]:
    layer = layer_of(file)
    if layer is None:
        return [f"{file}: in no layer; add its folder to scripts/layers.py"]
    if layer in UNRESTRICTED:
        return []
    return [f"{file}:{line}: {layer} may not include {header}"
            for line, header in included_headers(file, [Path("."), Path("common")])
            if layer_of(header) not in (layer, *MAY_INCLUDE[layer])]


def check(files: list[Path]) -> bool:
    found = [violation for file in files for violation in violations(file)]
    for violation in found:
        print(violation)
    return not found
