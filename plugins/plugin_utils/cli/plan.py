"""sparkfleet plan."""

import argparse
import dataclasses
import json

from ..findings import BadInput, Findings
from ..tables import printable
from .record import CHOSEN_HOSTS, JSON, LOCKED_HELP, Argument, Command, Topic


def main(options: argparse.Namespace) -> int:
    """Show the plan and its findings. The status is 2 if one of them is an error."""
    from ..runs import status_view
    from . import fleet_plan, plan_view

    findings, hosts, parts = Findings(), {}, []
    try:
        plan, chosen, seen, order = fleet_plan.make(options, findings, options.offline, options.locked)
    except BadInput as error:
        findings.error(str(error))
    else:
        hosts = plan_view.document(plan, chosen, findings)
        for name, each in seen.items():
            hosts[name]["now"] = each
        if not options.json:
            parts = [plan_view.text(plan, hosts), status_view.preview(seen, order) if seen else ""]
    if options.json:
        print(json.dumps({"hosts": hosts, "findings": [dataclasses.asdict(item) for item in findings.items]}, indent=1))
    else:
        print(printable("\n\n".join(filter(None, [*parts, findings.text()]))))
    return 2 if findings.failed else 0


COMMANDS = [
    Command(
        "plan",
        "show each host's serve command, its values' sources, and what would restart",
        [
            *CHOSEN_HOSTS,
            Argument("--locked", action="store_true", help=LOCKED_HELP),
            Argument("--offline", action="store_true", help="contact no host, registry or hub"),
            JSON,
        ],
        run=main,
        topic=Topic.EVERY_DAY,
        example="sparkfleet plan spark-01",
    ),
]
