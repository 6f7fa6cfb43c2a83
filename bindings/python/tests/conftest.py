import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator

import pytest
import trufa


@pytest.fixture
def cx() -> Iterator[trufa.Context]:
    with trufa.Context() as context:
        yield context


@pytest.fixture
def run() -> Callable[[str], str]:
    """What a program prints in a process of its own, for faults that would crash or hang one."""

    def run(program: str) -> str:
        command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(program)]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert (ended.returncode, ended.stderr) == (0, "")
        return ended.stdout.strip()

    return run
