"""make picture: records the README's pictures in the lab: two real runs, and the fleet's page."""

import io
import re
import time

from rich.console import Console
from rich.text import Text

from . import fleet, programs
from .clients import ANN, ask, client
from .common import ROOT
from .user import Lab

WIDTH = 150


def record_runs(lab: Lab) -> None:
    console = Console(record=True, width=WIDTH, file=io.StringIO())
    first = lab.cli("deploy")
    lab.break_template()
    for comment, output in (
        ("", first),
        ("   # after a change that breaks the chat template", lab.cli("deploy", ok=False)),
    ):
        console.print(Text.assemble(("$ sparkfleet deploy", "bold"), (comment, "dim")))
        # The report alone, without the progress before it.
        report = Text(output[output.rindex("\nHost ") :].partition("\nTry ")[0].replace(f"{ROOT}/", "").strip() + "\n")
        report.highlight_regex(r"FAILED|error:", "bold red")
        report.highlight_regex(r"\d+ passed|is back, and verified", "green")
        console.print(report)
    svg = console.export_svg(title="two lab hosts on CPUs", unique_id="run")
    # Its fonts would be fetched from elsewhere.
    (ROOT / "docs/run.svg").write_text(re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL))


def record_page(lab: Lab) -> None:
    lab.unset("overrides")
    lab.inventory["all"]["children"]["gateways"] = {"hosts": {"lab-01": None}}
    lab.set(gateway_keys={"ann": {"key": ANN, "admin": True}, "ci": f"{ANN}-ci"}, routes={"coder": ["smol"]})
    lab.cli("deploy")
    gateway = lab.hosts[0].address
    for key in (ANN, ANN, ANN, f"{ANN}-ci"):
        ask(client(gateway, key))
    time.sleep(3)  # until the counts are saved
    with programs.browser() as browser:
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.goto(f"http://{gateway}:4000/")
        page.get_by_label("Your key").fill(ANN)
        page.keyboard.press("Enter")
        page.get_by_text("lab-02").first.wait_for()
        page.screenshot(path=ROOT / "docs/page.png")


def main() -> None:
    fleet.up(["cpu"] * 2, "llamacpp")
    record_runs(lab := Lab())
    record_page(lab)


if __name__ == "__main__":
    try:
        main()
    finally:
        fleet.down()
