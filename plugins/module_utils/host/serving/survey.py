"""What a host serves, and how that is."""

from __future__ import annotations

from ...contract import paths
from ...contract.legacy import Doc
from ..base import records, system
from . import server


def deployment(more_units: list[str]) -> Doc:
    state = records.state()
    servers = server.last_good(state)
    units = system.unit_states([*more_units, *(each.unit for each in servers.values())])
    return {
        "state": state,
        "units": units,
        "previous": [records.public(release) for release in records.releases(state["previous"]).values()],
        "servers": {
            name: {
                "release": records.public(each.release),
                "health": each.health(units[each.unit]["active"]),
                # By the link: an older systemd reports the state that it saw at its last reload.
                "enabled": (server.AT_BOOT / each.unit).is_symlink(),
                "container": each.container(),
                "swapped": bool(each.impostor()),
                "restarts": records.ledger(each.slug)["restarts"],
                "withheld": each.withheld.exists(),
                "incident": records.ledger(each.slug)["incident"],
            }
            for name, each in servers.items()
        },
    }


def logs(request: Doc) -> Doc:
    state = records.state()
    found = {name: each.log(lines=request["lines"]) for name, each in server.last_good(state).items()}
    for release_id, entry in state["quarantine"].items():
        if entry["model"] not in found or request.get("failed"):
            kept = system.read(paths.STATE / "logs" / f"{release_id}.log").splitlines()[-request["lines"] :]
            found[f"{entry['model']} (failed release {release_id})"] = "\n".join(kept)
    return {"texts": {name: text for name, text in found.items() if request.get("model", "") in ("", name.split()[0])}}
