"""make picture: records docs/run.svg from two real runs in the lab."""

import io
import re

from rich.console import Console
from rich.text import Text

from . import fleet
from .common import ROOT
from .user import Lab

WIDTH = 150


def main() -> None:
    fleet.up(["cpu"] * 2, "llamacpp")
    lab, console = Lab(), Console(record=True, width=WIDTH, file=io.StringIO())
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


if __name__ == "__main__":
    try:
        main()
    finally:
        fleet.down()
