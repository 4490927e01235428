"""What the Grafana dashboard asks of Prometheus."""

import json

from .common import ROOT


def queries() -> list[str]:
    """With Grafana's variables filled in."""
    dashboard = json.loads((ROOT / "roles/metrics/files/dashboard.json").read_text())
    found = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return [each.replace("$host", ".*").replace("$__rate_interval", "1m") for each in found]
