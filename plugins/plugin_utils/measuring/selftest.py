"""The report of `sparkfleet selftest`. It is made of chosen fields alone, so that it holds no name, key or serial."""

import json
from importlib import metadata
from pathlib import Path

from ...module_utils.contract import link
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.measuring import SelftestReport, SelftestResult, SelftestRow, ServerSelftest
from ...module_utils.contract.memory import Card
from ...module_utils.contract.release import Release
from ...module_utils.contract.units import GIB, now
from ..findings import BadInput
from ..planning import catalog, hardware
from ..planning.references import Image
from ..prepare import container_toolkit, memory_guard
from ..tables import table

FAIL, NOT_CHECKED = "FAIL", "not checked"
# Not every model takes tools or images.
_OPTIONAL = ("tools", "image")
_PUBLIC_IMAGES = ("vllm/", "ollama/", "avarok/", "eugr/", "ggml-org/", "nvidia/", "aeon-7/")


def _judged(row: str, passes: bool, detail: str = "") -> SelftestRow:
    return SelftestRow(row=row, result="pass" if passes else FAIL, detail=detail)


def _stated(row: str, detail: str) -> SelftestRow:
    return SelftestRow(row=row, result="", detail=detail)


def _unchecked(row: str, why: str) -> SelftestRow:
    return SelftestRow(row=row, result=NOT_CHECKED, detail=why)


def _memory(kind: str, cards: list[Card], facts: Facts) -> SelftestRow:
    record = hardware.record(kind)
    total = facts["memory"]["MemTotal"] if record["unified"] else cards[0]["total"] or 0
    is_near = abs(total / GIB / record["gib"] - 1) < 0.03 if record["gib"] else bool(total)
    detail = f"{total / GIB:.1f} GiB; the fit planner assumes {record['gib'] or 'nothing'}"
    return _judged("memory reading", is_near, detail)


def _gpu_rows(kind: str, facts: Facts) -> list[SelftestRow]:
    driver = facts["driver"]
    cards = driver["cards"] if driver else []
    names = ", ".join(card["name"] for card in cards)
    seen = f"{kind}, PCI {' '.join(facts['pci'])}: {names}"
    detection = _judged("GPU detection", len(cards) == len(facts["pci"]), seen)
    if not (driver and cards):
        return [detection, *(_unchecked(row, "nvidia-smi shows no card") for row in ("driver", "memory reading"))]
    detail = f"{cards[0]['driver']}, Secure Boot {'on' if driver['secure_boot'] else 'off'}"
    return [detection, _judged("driver", driver["loaded"] == cards[0]["driver"], detail), _memory(kind, cards, facts)]


def _host_rows(facts: Facts, result: SelftestResult) -> list[SelftestRow]:
    system, units = facts["os"], facts["units"]
    name = " ".join(filter(None, [system["id"], system["version"], system["machine"], system["dgx"]]))
    rows = [_stated("system", f"{name}; Docker {facts['docker']['version'] or 'none'}")]
    if not facts["pci"]:
        return [*rows, _stated("GPU detection", "no NVIDIA GPU")]
    kind, toolkit = hardware.detect(facts["pci"])[0], f"toolkit {container_toolkit.installed(facts)}"
    rows += _gpu_rows(kind, facts)
    rows.append(_judged("a container sees the GPU", bool(result["container_sees_gpu"]), toolkit))
    if hardware.record(kind)["unified"]:
        rows.append(_judged("memory guard runs", units[memory_guard.UNIT]["active"]))
    if units[link.UNIT]["exists"]:
        speeds = [each["speed"] for each in facts["interfaces"].values() if each["rdma"] and each["has_cable"]]
        rows.append(
            _judged("link with RDMA", units[link.UNIT]["active"] and bool(speeds), f"Mbit/s: {' '.join(speeds)}")
        )
    return rows


def _in_public_words(release: Release) -> str:
    """Describe a release, naming its model and image only if everyone has them."""
    is_bundled = any(each["model"] == release["model"] for each in catalog.bundled().values())
    words = f"{release['engine']}, {release['model'] if is_bundled else 'a model with no recipe'}"
    if (name := release["image"]["name"]) and "made_of" not in release["image"]:
        image = Image.parse(name)
        if image.registry in ("docker.io", "ghcr.io", "nvcr.io") and image.path.startswith(_PUBLIC_IMAGES):
            words += f", {name} of {release['image']['created']}"
    return words


def _check_rows(name: str, release: Release, passed: dict[str, bool]) -> list[SelftestRow]:
    failures = [f"{check} failed" for check in passed if not passed[check] and check not in _OPTIONAL]
    rows = [_judged(f"{name} answers", not failures, "; ".join([_in_public_words(release), *failures]))]
    for check in [check for check in _OPTIONAL if check in passed]:
        row = f"{name}: {check}"
        rows.append(_judged(row, True) if passed[check] else _stated(row, "not supported, or wrong"))
    return rows


def _clock_row(row: str, highest: int | None, most: int | None) -> SelftestRow:
    if not (highest and most):
        return _unchecked(row, "nvidia-smi gave no clock, or the long reply failed")
    return _judged(row, highest >= 0.35 * most, f"{highest} of {most} MHz")


def _kv_row(row: str, measured: float | None, expected: list[float]) -> SelftestRow:
    if not measured:
        return _unchecked(row, "the engine's log does not state its size")
    least, _, most = expected
    return _judged(row, least <= measured <= most, f"{measured:.2f} GiB, estimated {least:.2f} to {most:.2f}")


def _server_rows(name: str, release: Release, found: ServerSelftest) -> list[SelftestRow]:
    rows = _check_rows(name, release, found["checks"])
    if "tok_s" in found:
        rows.append(_stated(f"{name}: speed", f"{found['ttft_ms']} ms, then {found['tok_s']} tokens a second"))
    if clock := found["clock"]:
        rows.append(_clock_row(f"{name}: clock under load", *clock))
    if expected := release.get("expected_kv_gib"):
        rows.append(_kv_row(f"{name}: KV cache", found["kv_gib"], expected))
    return rows


def document(facts: dict[str, Facts], results: dict[str, SelftestResult]) -> SelftestReport:
    """Judge each host's result, in their order."""
    hosts = []
    for name, result in results.items():
        rows = _host_rows(facts[name], result)
        for number, (model, found) in enumerate(result["servers"].items(), 1):
            rows += _server_rows(f"server {number}", facts[name]["servers"][model]["release"], found)
        hosts.append(rows)
    is_ok = all(row["result"] != FAIL for rows in hosts for row in rows)
    try:
        version = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {"format": 1, "ok": is_ok, "sparkfleet": version, "at": now()[:10], "hosts": hosts}


def save(report: SelftestReport, names: list[str], path: Path) -> str:
    """Store a report, and return it as a table, with the hosts' names, which the file lacks."""
    try:
        path.write_text(json.dumps(report, indent=1) + "\n")
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
    rows = [
        [name, row["row"], row["result"], row["detail"]]
        for name, each in zip(names, report["hosts"], strict=True)
        for row in each
    ]
    advice = f"Wrote {path}, with no host names, addresses, keys or serial numbers. Please attach it to an issue."
    return f"{table(['Host', 'Row', 'Result', 'Detail'], rows)}\n\n{advice}"
