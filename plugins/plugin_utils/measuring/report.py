"""A benchmark's report: the document, and the same as text, Markdown and HTML. See docs/reference/formats.md."""

import json
import re
import shlex
from pathlib import Path
from typing import cast

from ...module_utils.contract.benchmarks import REPORT_FORMAT, Deployment, Point, Published, Report, Result
from ...module_utils.contract.facts import Facts
from ...module_utils.contract.release import Release
from ...module_utils.contract.units import now
from ...module_utils.contract.words import Say
from ...module_utils.endpoint import benchmark, client, comparison
from .. import kit
from ..findings import BadInput
from ..planning.model import ModelPlan
from ..reading import client_key, parse_json, read_text
from ..tables import printable, table
from . import plots, summary
from .options import Bench, loads, settings

MAX_BYTES = 64 << 20
HEADINGS = [
    *("Load", "Samples", "Noise", "One stream tok/s", "All tok/s"),
    *("First token ms, p50", "p90", "p99", "Between tokens ms, p50", "p99", "Errors"),
]


def deployment(host: str, release: Release, facts: Facts, model: ModelPlan | None) -> Deployment:
    """Say what a figure depends on. `model` is the inventory's, whose estimate holds only if it is what runs."""
    model = model if model and model.merged.values["model"] == release["model"] else None
    recipe = model.recipe if model and model.recipe and model.recipe.model == release["model"] else None
    published = recipe.published.get(release["hardware"]) if recipe else None
    cards = facts["driver"]["cards"] if facts["driver"] else []
    return {
        "host": host,
        "hardware": release["hardware"],
        "gpus": [card["name"] for card in cards],
        "driver": cards[0]["driver"] if cards else None,
        "release": release["id"],
        "image": release["image"]["name"],
        "digest": release["image"]["digest"],
        "weights": release["model"],
        "commit": release["weights"].get("commit"),
        "command": shlex.join(release["argv"]),
        "ceiling_tok_s": model.estimate.get("ceiling_tok_s") if model else None,
        "published": Published(tok_s=published.tok_s, source=published.source) if published else None,
    }


def of_url(options: Bench, say: Say, served_by: list[Deployment]) -> Result:
    """Measure the options' URL from this machine."""
    if not (options.model and str(options.url).endswith("/v1")):
        raise BadInput("a URL must end in /v1, and needs the name of a model.")
    endpoint = client.Endpoint(str(options.url), client_key(), options.timeout)
    found = benchmark.of_endpoint(endpoint, options.model, options.task, settings(options), say)
    return {"target": str(options.url), "model": options.model, "deployments": served_by, **found}


def _flag_slow_twins(results: list[Result]) -> None:
    for group in summary.like_hosts(results):
        for result in group:
            if usual := summary.rate_of_twins_if_slow(result, group):
                result["notes"].append(
                    f"SLOW: {result['points'][0].get('decode_tok_s_p50') or 0:.1f} tokens a second, against "
                    f"{usual:.1f} on hosts with the same hardware and release. Look at its clock and temperature "
                    "with `sparkfleet doctor`"
                )


def document(options: Bench, results: list[Result]) -> Report:
    """Make the report of one result or more."""
    _flag_slow_twins(results)
    return {
        **results[0]["points"][0],
        "format": REPORT_FORMAT,
        "ok": not any(point["errors"] for each in results for point in each["points"]),
        "at": now(),
        "command": options.command,
        "settings": loads(options),
        "summary": summary.of(results, options.min_tok_s),
        "results": results,
    }


def load(path: Path) -> Report:
    """Read a stored report. Only its outline is checked."""
    try:
        found = parse_json(read_text(path, MAX_BYTES))
    except BadInput as error:
        raise BadInput(f"{path} is no report of `sparkfleet bench`: {str(error).partition('. ')[0]}") from None
    if not isinstance(found, dict) or not isinstance(found.get("results"), list):
        raise BadInput(f"{path} is no report of `sparkfleet bench`. Name its JSON file.")
    if found.get("format") != REPORT_FORMAT:
        raise BadInput(
            f"{path} has format {found.get('format')}, and this sparkfleet reads {REPORT_FORMAT}. Upgrade sparkfleet."
        )
    return cast(Report, found)


def _row(point: Point) -> list[str]:
    """Write one load's cells. A percentile needs so many samples that at least one lies beyond it."""
    replies = point["requests"] - point["errors"]
    figures = [
        point.get("decode_tok_s_p50"),
        point.get("total_tok_s"),
        point.get("ttft_ms_p50"),
        point.get("ttft_ms_p90") if replies >= 10 else None,
        point.get("ttft_ms_p99") if replies >= 100 else None,
        point.get("itl_ms_p50"),
        point.get("itl_ms_p99") if replies >= 100 else None,
    ]
    cells = ["" if figure is None else f"{figure:.1f}" for figure in figures]
    noise = point.get("noise", {}).get("decode_tok_s") if replies > 1 else None
    return [
        comparison.label(point),
        str(replies),
        "" if noise is None else f"{noise:.1%}",
        *cells,
        str(point["errors"]),
    ]


def _table(result: Result) -> tuple[list[str], list[list[str]]]:
    """Return a result's headings and rows, without the columns that would be empty."""
    rows = [_row(point) for point in result["points"]]
    filled = [at for at in range(len(HEADINGS)) if any(row[at] for row in rows)]
    return [HEADINGS[at] for at in filled], [[row[at] for at in filled] for row in rows]


def _summaries(report: Report) -> dict[str, list[str]]:
    found = report.get("summary") or summary.of(report["results"], Bench().min_tok_s)
    return {each["model"]: summary.sentences(each) for each in found}


def _remarks(result: Result) -> list[str]:
    found = []
    for each in result["deployments"][:1]:
        if ceiling := each["ceiling_tok_s"]:
            found.append(f"the bandwidth ceiling for one stream is {ceiling} tokens a second; speculation can pass it")
        if published := each["published"]:
            found.append(
                f"published for this recipe, and not measured here: {published['tok_s']:g} ({published['source']})"
            )
    if quality := result["quality"]:
        found.append(
            f"quality: {quality['passed']} of {len(quality['cases'])} cases passed, score {quality['score']:.2f}"
        )
    found += [f"at {comparison.label(point)}: {point['error']}" for point in result["points"] if point["errors"]]
    return [*found, *result["notes"]]


def text(report: Report) -> str:
    """Write a report for the terminal."""
    blocks = ["\n  ".join([model, *lines]) for model, lines in _summaries(report).items()]
    blocks += [
        "\n".join([f"{each['model']} on {each['target']}", table(*_table(each)), *_remarks(each)])
        for each in report["results"]
    ]
    return printable("\n\n".join(blocks))


def _plain_markdown(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&!#~]", lambda mark: "\\" + mark[0], " ".join(printable(str(value)).split()))


def pages(report: Report) -> dict[str, str]:
    """Write a report's files, by their suffix."""
    results = [{**each, "table": _table(each), "remarks": _remarks(each)} for each in report["results"]]
    values = {"report": report, "results": results, "summaries": _summaries(report)}
    return {
        "json": json.dumps(report, indent=1) + "\n",
        "md": kit.render("bench/report.md.j2", plain=_plain_markdown, **values),
        "html": kit.render("bench/report.html.j2", charts=plots.charts(report["results"]), **values),
    }


def make_folder(options: Bench) -> None:
    """Make the output folder before the measuring, which is too dear to lose."""
    try:
        Path(options.output or ".").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder {options.output}: {error.strerror}.") from None


def save(report: Report, options: Bench) -> str:
    """Store a report if that was asked for, and return a line that says where."""
    if not options.output:
        return "For JSON, Markdown and HTML with plots, add --output FOLDER."
    stem = Path(
        options.output, "bench-" + re.sub(r"\D", "", report["at"][:10]) + "-" + re.sub(r"\D", "", report["at"][10:])
    )
    try:
        for suffix, content in pages(report).items():
            stem.with_suffix(f".{suffix}").write_text(content, encoding="utf-8", errors="replace")
    except OSError as error:
        raise BadInput(f"cannot write {error.filename}: {error.strerror}.") from None
    return f"Wrote {stem}.json, .md and .html."
