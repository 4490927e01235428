"""sparkfleet pin and sparkfleet bundle: fix what the fleet will run, and fetch it, with no host changed."""

import argparse
from pathlib import Path

from .record import HOSTS, Argument, Command, Topic


def _pin(options: argparse.Namespace) -> int:
    from . import fleet_plan

    fleet_plan.pin(options)
    return 0


def _bundle(options: argparse.Namespace) -> int:
    from . import bundling, fleet_plan

    return bundling.download(fleet_plan.pin(options), Path(options.folder), options.architecture)


COMMANDS = [
    Command(
        "pin",
        "add the pins that sparkfleet.lock lacks, and change no host",
        HOSTS,
        run=_pin,
        topic=Topic.SET_UP,
        example="sparkfleet pin && git commit -a",
    ),
    Command(
        "bundle",
        "download the fleet's images and weights, for a fleet with no internet",
        [
            Argument("folder", metavar="DIR"),
            Argument("--architecture", action="append", choices=["amd64", "arm64"], help="by default the hosts'"),
            *HOSTS,
        ],
        run=_bundle,
        topic=Topic.SET_UP,
        example="sparkfleet bundle /media/usb/fleet",
    ),
]
