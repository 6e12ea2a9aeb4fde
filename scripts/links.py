"""Checks that the manual's links lead somewhere, and so do the mentions of its pages in other files."""
import functools
import os
import re
from collections import Counter
from pathlib import Path
from typing import Iterator, Optional
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

from sources import ROOT, project_files

# What old versions wrote, which names the pages of its time.
RECORDED = Path("tests/system/data")
HTML_LINK = re.compile(r"""\b(?:href|src)=["']([^"']*)""")
URL = re.compile(r"\w+://\S+")
MENTION = re.compile(r"\bdocs/[\w./-]+\.md\b(?:#[\w-]+)?")

Link = tuple[int, str]  # its line and its target


def is_page(file: Path) -> bool:
    return file.suffix == ".md"


def may_have_links(file: Path) -> bool:
    return not file.is_relative_to(RECORDED) and b"\0" not in (ROOT / file).read_bytes()


@functools.cache
def project_paths() -> set[Path]:
    """Every file and folder. One that git ignores is on this machine only, so no link may lead to it."""
    return {path for file in project_files([]) for path in (file, *file.parents)}


@functools.cache
def blocks_of(page: Path) -> list[Token]:
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def anchors_of(page: Path) -> set[str]:
    """As GitHub makes them from the headings. A repeated one gets -1, -2 and so on."""
    blocks = blocks_of(page)
    titles = ("".join(part.content for part in title.children or [] if part.type in ("text", "code_inline"))
              for opening, title in zip(blocks, blocks[1:]) if opening.type == "heading_open")
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{anchor}-{repeat}" if repeat else anchor for anchor, count in counts.items() for repeat in range(count)}


def links_in(page: Path) -> Iterator[Link]:
    line = 1
    for block in blocks_of(page):
        if block.map:
            line = block.map[0] + 1
        for token in block.children or [block]:
            if token.type in ("softbreak", "hardbreak"):
                line += 1
            elif token.type in ("link_open", "image"):
                yield line, str(token.attrGet("href" if token.type == "link_open" else "src"))
            elif token.type in ("html_block", "html_inline"):
                yield from ((line, target) for target in HTML_LINK.findall(token.content))


def mentions_in(file: Path) -> Iterator[Link]:
    for line, text in enumerate((ROOT / file).read_text(errors="replace").splitlines(), start=1):
        yield from ((line, target) for target in MENTION.findall(URL.sub("", text)))


def fault_of(target: str, file: Path) -> Optional[str]:
    url = urlsplit(target)
    if url.scheme or url.netloc:
        return None
    folder = file.parent if is_page(file) else Path()
    path = Path(os.path.normpath(folder / unquote(url.path))) if url.path else file
    if path not in project_paths():
        return f"there is no {path}"
    if url.fragment and is_page(path) and unquote(url.fragment) not in anchors_of(path):
        return f"{path} has no heading #{unquote(url.fragment)}"
    return None


def check(files: list[Path]) -> bool:
    found = [f"{file}:{line}: {fault}"
             for file in files
             for line, target in (links_in(file) if is_page(file) else mentions_in(file))
             if (fault := fault_of(target, file))]
    for fault in found:
        print(fault)
    return not found
