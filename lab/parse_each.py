"""Runs the dry parse on many commands in one process, since importing vLLM takes most of the time.

It runs in vLLM's Python. Standard input is JSON: the script, and each command by name. The last line of output is
JSON too: each command's exit status and last message.
"""

import contextlib
import io
import json
import sys


def parse(script: str, argv: list[str]) -> tuple[int, str]:
    sys.argv = ["-c", *argv[2:]]
    messages = io.StringIO()
    try:
        with contextlib.redirect_stderr(messages):
            exec(script, {})
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
        return status, messages.getvalue().strip().rpartition("\n")[2]
    except Exception as error:
        return 1, f"{type(error).__name__}: {error}"
    return 0, ""


if __name__ == "__main__":
    script, commands = json.load(sys.stdin)
    print(json.dumps({name: parse(script, argv) for name, argv in commands.items()}))
