"""Where sparkfleet keeps things on a host."""

from pathlib import Path

PROGRAM = "/usr/local/bin/sparkfleet-host"
STATE = Path("/var/lib/sparkfleet")
RUN = Path("/run/sparkfleet")
KEY_FILE = Path("/etc/sparkfleet/api-key")
# The first line that the program prints for a call. Without it, the call has not begun.
CALL_BEGINS = "sparkfleet-host takes the call"
