"""python -m lab.planted: plants faults in a copy of the host code, one by one, and sees that tests catch each."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .common import ROOT

SERVING = "plugins/module_utils/host/serving"
# Only the fault matrix and the property test, without the tests that are aimed at one decision each.
TESTS = ["tests/test_switch_histories.py", "tests/test_switch_matrix.py"]
_TESTS_FAILED = 1


@dataclass(frozen=True)
class Fault:
    meaning: str
    module: str
    sound: str
    faulty: str


FAULTS = [
    Fault(
        "a step is not recorded before it is taken",
        "transaction",
        "self.records.save_state(self.state, may_wait=self.is_repair)\n        self.current = subject",
        "self.current = subject",
    ),
    Fault(
        "clients are let in before the checks",
        "transaction",
        "        door.close(each)\n",
        "        door.admit(each)\n",
    ),
    Fault("a release is kept without its checks", "transaction", "        self.check(each)\n", ""),
    Fault("a failed write is not undone", "transaction", "except Exception as error:", "except HostError as error:"),
    Fault("a worker does not wait for the verdict", "transaction", "if self.new[name].is_worker:", "if False:"),
    Fault(
        "a release that froze the host is not quarantined",
        "recovery",
        "RISKY_STEPS = (Step.START, Step.VERIFY, Step.SOAK)",
        "RISKY_STEPS = ()",
    ),
    Fault("a restore leaves the failed release running", "recovery", "        self._stop_the_others()\n", ""),
    Fault("a trial outlasts its commit", "recovery", "platform.remove(server.scratch_of(slug) / Flag.TRIAL)", "pass"),
    Fault("engines start at the same time", "supervisor", 'exclusive("start")', "exclusive(self.server.slug)"),
    Fault(
        "a crashed engine is not restarted", "supervisor", "DO_NOT_RESTART if is_final else RESTART", "DO_NOT_RESTART"
    ),
    Fault("a rank outlives its partner", "supervisors", "        self.platform.background(self.follow)\n", ""),
    Fault("the watchdog takes a failed probe for an answer", "watchdog", "if not probe(server, patience):", "if True:"),
    Fault(
        "the watchdog ends a busy engine",
        "watchdog",
        "counters = server.counters(patience)",
        "counters: dict[str, float] = {}",
    ),
]


def is_caught(copy: Path, fault: Fault) -> bool:
    path = copy / SERVING / f"{fault.module}.py"
    text = path.read_text()
    if text.count(fault.sound) != 1:
        sys.exit(f"{fault.module}.py has changed: say again how to plant '{fault.meaning}'")
    path.write_text(text.replace(fault.sound, fault.faulty))
    try:
        return _run_tests(copy) == _TESTS_FAILED
    finally:
        path.write_text(text)


def _run_tests(copy: Path) -> int:
    environment = {**os.environ, "PYTHONPATH": str(copy / "collections"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "--exitfirst", "--tb=no", *TESTS]
    return subprocess.run(command, cwd=copy, env=environment, capture_output=True).returncode


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "kit"
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
        if _run_tests(copy):
            sys.exit("the tests fail with no fault planted")
        missed = 0
        for fault in FAULTS:
            caught = is_caught(copy, fault)
            missed += not caught
            print(f"{'caught' if caught else 'MISSED'}: {fault.meaning}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
