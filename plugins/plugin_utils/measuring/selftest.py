"""The report of `sparkfleet selftest`. It is made of chosen fields alone, so that it holds no name, key or serial."""

import json
from importlib import metadata
from pathlib import Path

from ...module_utils.contract import link
from ...module_utils.contract.legacy import Doc
from ...module_utils.contract.units import GIB, now
from ..findings import BadInput
from ..planning import catalog, hardware
from ..planning.references import Image
from ..prepare import container_toolkit, memory_guard
from ..tables import table

Row = tuple[str, bool | None, str]
_PUBLIC_IMAGES = ("vllm/", "ollama/", "avarok/", "eugr/", "ggml-org/", "nvidia/", "aeon-7/")


def _memory(kind: str, cards: list[Doc], facts: Doc) -> Row:
    record = hardware.record(kind)
    total = facts["memory"]["MemTotal"] if record["unified"] else cards[0]["total"] or 0
    is_near = abs(total / GIB / record["gib"] - 1) < 0.03 if record["gib"] else bool(total)
    return "memory reading", is_near, f"{total / GIB:.1f} GiB; the fit planner assumes {record['gib'] or 'nothing'}"


def _host_rows(facts: Doc, result: Doc) -> list[Row]:
    system_name = " ".join(filter(None, [facts["os"][key] for key in ("id", "version", "machine", "dgx")]))
    rows: list[Row] = [("system", None, f"{system_name}; Docker {facts['docker']['version'] or 'none'}")]
    if not facts["pci"]:
        return [*rows, ("GPU detection", None, "no NVIDIA GPU")]
    kind, driver = hardware.detect(facts["pci"])[0], facts["driver"]
    cards, names = driver["cards"], ", ".join(card["name"] for card in driver["cards"])
    rows.append(("GPU detection", len(cards) == len(facts["pci"]), f"{kind}, PCI {' '.join(facts['pci'])}: {names}"))
    if cards:
        boot = f"Secure Boot {'on' if driver['secure_boot'] else 'off'}"
        rows.append(("driver", driver["loaded"] == cards[0]["driver"], f"{cards[0]['driver']}, {boot}"))
        rows.append(_memory(kind, cards, facts))
    rows.append(
        ("a container sees the GPU", result["container_sees_gpu"], f"toolkit {container_toolkit.installed(facts)}")
    )
    if hardware.record(kind)["unified"]:
        rows.append(("memory guard runs", facts["units"][memory_guard.UNIT]["active"], ""))
    if facts["units"][link.UNIT]["exists"]:
        speeds = [each["speed"] for each in facts["interfaces"].values() if each["rdma"] and each["has_cable"]]
        rows.append(
            ("link with RDMA", facts["units"][link.UNIT]["active"] and bool(speeds), f"Mbit/s: {' '.join(speeds)}")
        )
    return rows


def _server_rows(number: int, release: Doc, found: Doc) -> list[Row]:
    is_bundled = any(each["model"] == release["model"] for each in catalog.bundled().values())
    image = Image.parse(release["image"]["name"]) if release["image"]["name"] else None
    is_public = (
        image and image.registry in ("docker.io", "ghcr.io", "nvcr.io") and image.path.startswith(_PUBLIC_IMAGES)
    )
    what = f"{release['engine']}, {release['model'] if is_bundled else 'a model with no recipe'}"
    what += f", {release['image']['name']} of {release['image']['created']}" if is_public else ""
    passed, name = found["checks"], f"server {number}"
    # Not every model takes tools or images.
    extras = {check: passed.pop(check) for check in ("tools", "image") if check in passed}
    failed = [check for check in passed if not passed[check]]
    rows: list[Row] = [(f"{name} answers", not failed, what + "".join(f"; {check} failed" for check in failed))]
    rows += [
        (f"{name}: {check}", works or None, "" if works else "not supported, or wrong")
        for check, works in extras.items()
    ]
    if "tok_s" in found:
        rows.append((f"{name}: speed", None, f"{found['ttft_ms']} ms, then {found['tok_s']} tokens a second"))
    if (clock := found["clock"]) and all(clock):
        rows.append((f"{name}: clock under load", clock[0] >= 0.35 * clock[1], f"{clock[0]} of {clock[1]} MHz"))
    if (measured := found["kv_gib"]) and (expected := release.get("expected_kv_gib")):
        figures = f"{measured:.2f} GiB, estimated {expected[0]:.2f} to {expected[2]:.2f}"
        rows.append((f"{name}: KV cache", expected[0] <= measured <= expected[2], figures))
    return rows


def document(facts: dict[str, Doc], results: dict[str, Doc]) -> Doc:
    hosts = []
    for name, result in results.items():
        rows = _host_rows(facts[name], result)
        for number, (model, found) in enumerate(result["servers"].items(), 1):
            rows += _server_rows(number, facts[name]["servers"][model]["release"], found)
        words = {True: "pass", False: "FAIL", None: ""}
        hosts.append([{"row": row, "result": words[outcome], "detail": detail} for row, outcome, detail in rows])
    is_ok = all(row["result"] != "FAIL" for rows in hosts for row in rows)
    try:
        version = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        version = "unknown"
    return {"format": 1, "ok": is_ok, "sparkfleet": version, "at": now()[:10], "hosts": hosts}


def save(report: Doc, names: list[str], path: Path) -> str:
    """Returns the same as a table, with the hosts' names, which the file lacks."""
    try:
        path.write_text(json.dumps(report, indent=1) + "\n")
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}.") from None
    rows = [[name, *row.values()] for name, each in zip(names, report["hosts"], strict=True) for row in each]
    advice = f"Wrote {path}, with no host names, addresses, keys or serial numbers. Please attach it to an issue."
    return f"{table(['Host', 'Row', 'Result', 'Detail'], rows)}\n\n{advice}"
