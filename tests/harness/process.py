"""A child process whose output is kept in files, and which never outlives its parent."""
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable, Optional, Sequence, TypeVar

# Only a hang should reach this, however loaded the machine is.
PATIENCE_S = 120
# A test run that was started in the background ignores SIGINT, and its children must not inherit that.
LAUNCHER = ("env", "--default-signal", "setpriv", "--pdeathsig=KILL")

Word = str | Path
T = TypeVar("T")


def wait_until(condition: Callable[[], Optional[T]], what: str) -> T:
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(0.02)
    return result


class Process:
    def __init__(self, name: str, command: Sequence[Word], folder: Path, environment: dict[str, str]) -> None:
        self.name = name
        self.command = [str(word) for word in command]
        self._stdout, self._stderr = folder / f"{name}.stdout", folder / f"{name}.stderr"
        with open(self._stdout, "wb") as stdout, open(self._stderr, "wb") as stderr:
            self._child = subprocess.Popen([*LAUNCHER, *self.command], cwd=folder, env=environment,
                                           stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, bufsize=0)
        self.pid = self._child.pid

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def status(self) -> Optional[int]:
        """The exit status, minus the signal that killed it, or None while it runs."""
        return self._child.poll()

    def type(self, line: str) -> None:
        assert self._child.stdin
        self._child.stdin.write(f"{line}\n".encode())

    def wait(self) -> int:
        return self._child.wait(PATIENCE_S)

    def wait_until(self, condition: Callable[[], Optional[T]], what: str) -> T:
        """Gives up as soon as the process has ended without meeting the condition."""
        def met() -> Optional[T]:
            status = self.status
            result = condition()
            if not result and status is not None:
                raise ChildProcessError(f"{self.name} ended with status {status} before {what}")
            return result
        return wait_until(met, what)

    def wait_for_output(self, pattern: str) -> re.Match[str]:
        return self.wait_until(lambda: re.search(pattern, self.stdout + self.stderr, re.MULTILINE),
                               f"the output /{pattern}/")

    def send(self, what: signal.Signals) -> None:
        self._child.send_signal(what)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.send(how)
        return self.wait()

    def kill(self) -> None:
        self.stop(signal.SIGKILL)
        assert self._child.stdin
        self._child.stdin.close()

    def transcript(self) -> str:
        status = "still running" if self.status is None else f"exit status {self.status}"
        return f"$ {shlex.join(self.command)}\n{self.stderr[-4000:]}{self.stdout[-4000:]}[{status}]\n"
