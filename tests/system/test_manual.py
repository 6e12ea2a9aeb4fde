"""The commands of the README and the tutorial work, and print what those pages show.

A page's `sh` blocks run in order, in one shell. A `text` block shows lines that the `sh` block before it prints, in
that order. Other lines may come between them, `...` stands for any text, and the number of spaces does not count.
"""
import re
import shutil
from dataclasses import dataclass, field

import pytest
from markdown_it import MarkdownIt

from harness import ROOT
from harness.process import PATIENCE_S

# These build, test or install for the whole machine, so they are left out here.
COVERED_ELSEWHERE = {
    "./dev demo": "test_demo.py",
    "./dev install": "test_install.py",
    "./dev test": ".ci/run, which runs this very test through it",
    "sudo apt install rdmacm-utils ibverbs-utils openmpi-bin libopenmpi-dev":
        "test_verbs_programs.py, which needs the same packages",
}


@dataclass
class Step:
    line: int
    commands: str
    shown: list[str] = field(default_factory=list)


def is_run_here(command):
    return command.partition(" #")[0].strip() not in COVERED_ELSEWHERE


def steps_of(page):
    steps = []
    for block in MarkdownIt().parse(page):
        if block.info == "sh":
            commands = filter(is_run_here, block.content.splitlines(keepends=True))
            steps.append(Step(block.map[0] + 1, "".join(commands)))
        elif block.info == "text":
            steps[-1].shown += block.content.splitlines()
    return [step for step in steps if step.commands]


def first_missing(shown, output):
    printed = (" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        if pattern not in ("", ".*") and not any(re.fullmatch(pattern, each) for each in printed):
            return line
    return None


def follow(lab, page):
    steps = steps_of(page)
    assert steps
    logs = [lab.folder / f"line-{step.line}.log" for step in steps]
    script = lab.write("page.sh", "\n".join([
        "trap 'jobs -pr | tee \"$HOME/left-running\" | xargs -r kill' EXIT",
        *(f"exec >'{log}' 2>&1\n{step.commands}" for step, log in zip(steps, logs))]))

    # When the time is up, `timeout` also ends what the page has started in the background.
    status = lab.start("timeout", "--kill-after=5", str(PATIENCE_S - 10), "bash", "-e", "-o", "pipefail", script).wait()

    last = [log for log in logs if log.exists()][-1]
    assert status == 0, f"the block at {last.stem} ended with status {status}:\n{last.read_text()}"
    for step, log in zip(steps, logs):
        missing = first_missing(step.shown, log.read_text())
        assert not missing, f"the block at {log.stem} did not print\n{missing}\nbut\n{log.read_text()}"
    assert not (lab.folder / "left-running").read_text(), "the page leaves a process running"


@pytest.fixture
def reader(lab, installed):
    """Stands in a checkout, after `./dev install`."""
    for folder in ("configs", "examples"):
        shutil.copytree(ROOT / folder, lab.folder / folder)
    prefix = lab.folder / ".local"
    prefix.symlink_to(installed)
    lab.environment |= {"HOME": str(lab.folder), "PATH": f"{prefix}/bin:/usr/bin:/bin",
                        "PKG_CONFIG_PATH": f"{prefix}/share/pkgconfig"}
    return lab


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_page_can_be_followed(reader, page):
    follow(reader, (ROOT / page).read_text())


@pytest.mark.parametrize("commands, shown, complaint", [
    ("false\necho one", "one", "line-1 ended with status 1"),
    ("echo took 12 us", "took ... ms", "did not print"),
    ("echo two; echo one", "one\ntwo", "did not print"),
    ("sleep 60 &", "", "leaves a process running"),
], ids=["failure", "other output", "other order", "background"])
def test_wrong_page_is_noticed(reader, commands, shown, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow(reader, f"```sh\n{commands}\n```\n```text\n{shown}\n```\n")
