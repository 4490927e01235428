"""Measures how import's time and memory grow with the size of its input, on shapes that are hard for a parser.

Usage: python -m lab.imports.sizes [NAME...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SERVE = "vllm serve org/m"
LIMIT = 1 << 20
# What stands first, what is repeated, and what stands last. # stands for a running number.
SHAPES = {
    "commands": ("", "echo a b\n", SERVE),
    "variables": ("", "A#=1\n", SERVE),
    "exports": ("", "export A#=1; x\n", SERVE),
    "one block": ("{\n", "echo a b\n", f"}}\n{SERVE}"),
    "chain": ("", "true && ", SERVE),
    "host's choices": ("", "x && A#=1\n", SERVE),
    "choices of a case": ("case $A in\n", "a#) x;;\n", f"esac\n{SERVE}"),
    "pipes": ("", "a | ", SERVE),
    "flags": (SERVE, " --a# 1", ""),
    "one word": (f"{SERVE} --a ", "a/", ""),
    "appends": ("", "A+=x\n", SERVE),
    "array": ("", "A+=(x)\n", SERVE),
    "servers": ("", f"{SERVE}#\n", ""),
    "prose": ("", "Now run (this).\n", SERVE),
    "bad lines": ("", "a ) b\n", SERVE),
    "bad block": ("{ ", "a ) ;; b\n", SERVE),
    "blank lines": (SERVE, "\n", ""),
    "blanks": (SERVE, " ", "x"),
    "comments": (f"{SERVE} \\\n", "# a \\\n", ""),
    "parentheses": ("", "$(", SERVE),
    "here-documents": ("", "cat <<E\na\nE\n", SERVE),
    "endless": ("f() { while :; do ((i++)); f; done; }\n", "# a\n", "f"),
    "busy": ("", "# a\n", "for a in {1..999}; do for b in {1..999}; do ((c=a*b)); done; done"),
    "services": ("services:\n", "  s#: {image: web, command: a b}\n", "  m: {image: a/vllm, command: o/m}"),
    "interpolation": ("services:\n  m:\n    image: a/vllm\n    command: o/m --a ", "${A:-b}", ""),
    "aliases": (f"a: &a {'x' * 50_000}\nservices: {{}}\nb:\n", "- *a\n", ""),
    "arithmetic": (f"{SERVE} --a $((", "a# * ", "1))"),
    "unit": (f"[Service]\nExecStart={SERVE}\n", "Environment=A#=1\n", ""),
    "macros": ("models: {m: {cmd: vllm serve o/m}}\nmacros:\n", "  a#: b\n", ""),
}


def text_of(name: str, size: int) -> str:
    first, unit, last = SHAPES[name]
    is_numbered = "#" in unit and not unit.startswith("#")
    count = (size - len(first) - len(last)) // (len(unit) + 5 * is_numbered)
    return first + "".join(unit.replace("#", f"{at:06}") if is_numbered else unit for at in range(count)) + last


def measured(text: str) -> tuple[float, int, str]:
    """Gives the processor's seconds, the most memory in MiB, and how the command ended."""
    with tempfile.NamedTemporaryFile("w") as file, tempfile.TemporaryFile("w+") as errors:
        file.write(text)
        file.flush()
        command = ["prlimit", "--cpu=30", str(Path(sys.executable).with_name("sparkfleet")), "import", file.name]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        errors.seek(0)
        reason = errors.readline().rpartition(f"{file.name}: ")[2].strip()[:60]
    ending = f"exit {process.returncode}: {reason}" if process.returncode else "imported"
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10, ending


def main(names: list[str]) -> None:
    print(f"{'':18} {'256 KiB':>15} {'1 MiB':>15}")
    for name in names or SHAPES:
        results = [measured(text_of(name, size)) for size in (LIMIT // 4, LIMIT)]
        figures = " ".join(f"{seconds:5.1f} s {memory:3} MiB" for seconds, memory, _ in results)
        print(f"{name:18} {figures}  {results[1][2]}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
