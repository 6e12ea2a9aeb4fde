"""Joins the report's page, style and scripts into one text, as a C++ source file.

Usage: embed.py OUTPUT PAGE STYLE SCRIPT...
"""
import base64
import hashlib
import re
import sys
from pathlib import Path


def read_script(path: Path) -> str:
    # A browser's tools would look for the source map beside the page.
    text = re.sub(r"^//# sourceMappingURL=.*$", "", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    if re.search(r"</script|<!--", text, re.IGNORECASE):
        sys.exit(f"{path} cannot stand in a <script> element: it holds </script or <!--")
    return text


def fill(template: str, parts: dict[str, str]) -> str:
    return re.sub(r"@([A-Z_]+)@", lambda match: parts[match[1]], template)


def definition(name: str, text: str) -> str:
    lines = ('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in text.encode().splitlines(True))
    return f"extern const char {name}[] =\n" + "\n".join(lines) + ";\n"


def main() -> None:
    output, page, style, *scripts = map(Path, sys.argv[1:])
    script = "\n".join(map(read_script, scripts))
    parts = {"STYLE": style.read_text(encoding="utf-8"), "SCRIPT": script,
             "SCRIPT_HASH": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}
    head, tail = (fill(half, parts) for half in page.read_text(encoding="utf-8").split("@DATA@"))
    output.write_text("namespace spindrift::apps::report {\n" + definition("page_head", head) +
                      definition("page_tail", tail) + "}\n")


if __name__ == "__main__":
    main()
