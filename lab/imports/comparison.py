"""Compares the importer's reading of generated scripts with what real bash does.

Usage: python -m lab.imports.comparison [COUNT]
"""

import sys
from random import Random

from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing import holes
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.bash.expansion import present
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.bash.interpreter import Shell
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.bash.machine import Command, World
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.limits import Budget

from . import real_bash
from .scripts import Generator


def our_calls(script: str) -> list[real_bash.Call]:
    started: list[Command] = []
    Shell(World(Budget(len(script))), started.append, Command([])).run(script)
    return [
        real_bash.Call(
            [holes.settled(word) for word in present(each.words)],
            {name: holes.settled(value) for name, value in each.env.items()},
        )
        for each in started
    ]


def main(count: int) -> int:
    differing = calls = 0
    for seed in range(count):
        script = Generator(Random(seed)).script()
        real = real_bash.calls(script)
        calls += len(real)
        if our_calls(script) != real:
            differing += 1
            print(f"seed {seed} differs")
    print(f"{count - differing} of {count} scripts, with {calls} calls, are read as bash runs them")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
