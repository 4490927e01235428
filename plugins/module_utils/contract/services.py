"""Where the preparing roles put units and settings on a host, and how Docker's settings are merged."""

from .words import FreeForm, Word

UNITS = "/etc/systemd/system"
METRICS_FOLDER = "/etc/sparkfleet-metrics"
# On the host that deploys the fleet from Git. Each timer's file is followed by its service's.
GITOPS_TIMERS = ["sparkfleet-gitops.timer", "sparkfleet-upgrade.timer"]
GITOPS_UNIT_FILES = [
    f"{UNITS}/{timer.removesuffix('.timer')}.{kind}" for timer in GITOPS_TIMERS for kind in ("timer", "service")
]
GITOPS_USER = "sparkfleet-deploy"
GITOPS_HOME = f"/var/lib/{GITOPS_USER}"


class Verdict(Word):
    """What has become of a commit on that host."""

    NONE = ""
    PENDING = "pending"
    GOOD = "good"
    BAD = "bad"
    REFUSED = "refused"


def merge_settings(current: FreeForm, wanted: FreeForm) -> FreeForm:
    """Return `current` with the wanted settings. Mappings are merged, and lists gain the items that they lack."""
    merged = dict(current)
    for key, value in wanted.items():
        old = current.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            merged[key] = merge_settings(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            merged[key] = old + [item for item in value if item not in old]
        else:
            merged[key] = value
    return merged
