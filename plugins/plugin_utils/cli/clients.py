"""sparkfleet clients and sparkfleet usage: how clients reach the models, and what they have used."""

import argparse
import json
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from ...module_utils.contract.dispatch import HostSummary, least_context
from ...module_utils.endpoint import client_settings
from ..findings import BadInput, Findings, nearest
from ..tables import printable
from . import inventory, looking, playbooks
from .record import CHOSEN_HOSTS, HOSTS, JSON, Argument, Command, Topic, positive

if TYPE_CHECKING:
    from ..access.clients import Entrance
    from ..planning.plans import FleetPlan

NO_ENTRANCE = (
    "no client can reach these hosts' models. Put a host in the group gateways, or set sparkfleet_open_to_lan: true."
)


def _plan(options: argparse.Namespace) -> "tuple[FleetPlan, list[Entrance]]":
    findings = Findings()
    read = inventory.read(options, findings)
    from ..access import clients
    from ..planning.fleet import open_lock, plan_fleet

    plan = plan_fleet(read.variables, read.folder, open_lock(read.folder, findings), findings)
    findings.raise_errors()
    return plan, clients.entrances(plan, read.within_limit)


def _context(options: argparse.Namespace, plan: "FleetPlan", names: list[str]) -> int:
    """Ask the hosts that serve these names for the context that their engines state."""
    serving = [name for name, host in plan.hosts.items() if set(names) & set(host.offered)]
    told = playbooks.look("summary", replace(playbooks.Flags.of(options), limit=",".join(serving)), errors=False)
    summaries: dict[str, HostSummary] = told.get("document", {}).get("hosts", {})
    if silent := [name for name in serving if name not in summaries]:
        print(f"warning: {', '.join(silent)} did not answer. `sparkfleet status` says why.", file=sys.stderr)
    if not (context := least_context(names, list(summaries.values()))):
        print(
            f"warning: no engine has stated the context size of {' or '.join(names)}, so the settings lack it. "
            "If the model is not deployed yet, deploy it and run this again.",
            file=sys.stderr,
        )
    return context


def clients(options: argparse.Namespace) -> int:
    """Print the settings of one client, or of all."""
    known = client_settings.CLIENTS
    if (client := options.client.lower()) and client not in known:
        raise BadInput(f"there is no client {options.client}. {nearest(client, known)}")
    plan, entrances = _plan(options)
    if not entrances:
        raise BadInput(NO_ENTRANCE)
    model = options.model or next(iter(entrances[0].models))
    if not (entrance := next((each for each in entrances if model in each.models), None)):
        offered = {name for each in entrances for name in each.models}
        raise BadInput(f"--model has {model}, which no gateway offers. {nearest(model, offered)}")
    chosen = [client] if client else list(known)
    needs_context = options.json or any(known[name].needs_context for name in chosen)
    context = _context(options, plan, entrance.routes.get(model, [model])) if needs_context else 0
    target = client_settings.Target(entrance.url, entrance.models[model], context)
    texts = {name: client_settings.text(name, target) for name in chosen}
    if options.json:
        document = {"url": f"{target.url}/v1", "model": target.model, "context": context or None, "settings": texts}
        print(json.dumps(document, indent=1))
        return 0
    if others := [name for name in entrance.models if name != model and not options.model]:
        print(f"# For {', '.join(others)}, add --model NAME.\n")
    print(printable("\n\n".join(texts.values())))
    return 0


COMMANDS = [
    Command(
        "clients",
        "print the settings for a coding agent, an SDK or Open WebUI",
        [
            Argument("client", nargs="?", default="", metavar="CLIENT", help=", ".join(client_settings.CLIENTS)),
            Argument("--model", metavar="NAME", help="by default the first route or chat model"),
            *HOSTS,
            JSON,
        ],
        run=clients,
        topic=Topic.CLIENTS,
        example='KEY=sk-...; eval "$(sparkfleet clients claude-code)"; claude',
    ),
    Command(
        "usage",
        "show each key's requests and tokens, summed over the gateways",
        [
            *CHOSEN_HOSTS,
            Argument("--days", variable="usage_days", type=positive, metavar="N", help="only the last N, by day"),
            JSON,
        ],
        run=looking.report,
        playbook="usage",
        topic=Topic.CLIENTS,
        example="sparkfleet usage --days 7",
    ),
]
