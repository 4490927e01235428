"""Exits 0 for success, 1 for a check that failed, and 2 for bad input."""

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import kit
from ..findings import BadInput
from ..tables import printable
from . import playbooks


def _in(module: str, function: str) -> Callable[[argparse.Namespace], int]:
    """Imported when it runs: Ansible reads its settings at import, and the other commands start faster without it."""
    return lambda options: getattr(importlib.import_module(module, __package__), function)(options)


def _init(options: argparse.Namespace) -> int:
    from . import init

    return init.main(options.folder, options.host, options.local)


def _add_fleet_commands(commands: Any) -> None:
    add = commands.add_parser("add", help="check a new host's SSH and sudo, detect its hardware, and add its line")
    add.add_argument("host", metavar="[USER@]HOST")
    add.add_argument("--address", help="if its name does not lead to it")
    add.add_argument("--group", help="by default the one group that serves models")
    add.set_defaults(run=_in(".hosts", "add"))
    retire = commands.add_parser("retire", help="drain and stop a host, and remove its line and its routes")
    retire.add_argument("host", metavar="HOST")
    retire.add_argument("--allow-outage", action="store_true", help="also if it has a model's last healthy replica")
    retire.set_defaults(run=_in(".hosts", "retire"))
    pin = commands.add_parser("pin", help="add the pins that sparkfleet.lock lacks, and change no host")
    pin.set_defaults(run=_in(".pinning", "pin"), offline=False)
    bundle = commands.add_parser("bundle", help="download the fleet's images and weights, for a fleet with no internet")
    bundle.add_argument("folder", metavar="DIR")
    bundle.add_argument("--architecture", action="append", choices=["amd64", "arm64"], help="by default the hosts'")
    bundle.set_defaults(run=_in(".pinning", "bundle"), offline=False)
    for each in (add, retire, pin, bundle):
        playbooks.add_host_options(each)
    gitops = commands.add_parser(
        "gitops", help="one look at the repository and the fleet (for the controller's timers)"
    )
    gitops.add_argument("--upgrade", action="store_true", help="try the newest images, and push the lock if they pass")
    gitops.set_defaults(run=_in(".gitops", "main"))


def _add_model_commands(commands: Any) -> None:
    recipes = commands.add_parser("recipes", help="list the recipes, and whether each fits your hardware")
    recipes.add_argument("--schema", action="store_true", help="print the JSON Schema of a recipe, for editors")
    recipes.set_defaults(run=_in(".catalog", "recipes"))
    fit = commands.add_parser(
        "fit", help="draw a model's memory budget, without its weights; exit 1 if nothing holds it"
    )
    fit.add_argument("model", metavar="MODEL", help="a recipe, or a Hugging Face id")
    fit.add_argument("--engine")
    fit.add_argument("--set", action="append", default=[], metavar="FLAG=VALUE", help="such as max-model-len=32768")
    fit.add_argument("--gpus", type=playbooks.positive, metavar="N", help="cards in each host")
    fit.add_argument("--nodes", type=playbooks.positive, metavar="N", help="hosts that share it")
    fit.add_argument("--offline", action="store_true", help="go by the recipes and the lock file alone")
    fit.set_defaults(run=_in(".catalog", "fit"))
    for each in (recipes, fit):
        playbooks.add_inventory_options(each)
        each.add_argument("--hardware", action="append", help="by default the inventory's sparkfleet_hardware, or all")
        each.add_argument("--json", action="store_true")

    load = commands.add_parser(
        "import", help="turn a pasted command, a Compose file or a recipe into inventory entries"
    )
    load.add_argument("file", metavar="FILE", help="or - for standard input")
    load.add_argument("--name", help="the name that clients are to ask for")
    load.add_argument("--hardware", type=str.lower, help="for a recipe with settings for several; by default dgx-spark")
    load.add_argument("--variant", help="for a recipe of vllm-project/recipes; by default one that the hardware holds")
    load.set_defaults(run=_in("..importing.command", "main"))


def _add_measuring_commands(commands: Any) -> None:
    bench = commands.add_parser("bench", help="measure the hosts' servers, or any URL; the key is OPENAI_API_KEY")
    bench.add_argument("--url", metavar="BASE", help="ends in /v1; by default each host measures its own servers")
    bench.add_argument("--model", metavar="NAME")
    bench.add_argument("--task", choices=["chat", "completion"], help="for a URL")
    bench.add_argument("--concurrency", nargs="+", metavar="N", help="streams at once; a sweep has 1 4 16")
    bench.add_argument("--prompt-tokens", nargs="+", metavar="N", help="a sweep has 256 2048")
    bench.add_argument(
        "--requests", type=playbooks.positive, metavar="N", help="for each load; by default three a stream"
    )
    bench.add_argument("--cached", action="store_true", help="also repeat one prompt, as a sweep does")
    bench.add_argument("--quality", action="store_true", help="also run the quality suite")
    bench.add_argument("--cases", action="append", metavar="FILE", help="also run cases of your own")
    bench.add_argument("--timeout", type=float, metavar="S", help="for a URL: seconds of silence that count as a stall")
    bench.add_argument("--output", metavar="FOLDER", help="write the report there as JSON, Markdown and HTML")
    compare = commands.add_parser("compare", help="compare two reports of bench; exit 1 if the second is worse")
    for name in ("before", "after"):
        compare.add_argument(name, metavar=f"{name.upper()}.json")
    compare.add_argument("--max-slowdown", type=float, default=10, metavar="PERCENT", help="by default 10")
    tune = commands.add_parser("tune", help="drain a server, try other settings, restore it, and print the best")
    tune.add_argument("host", metavar="HOST")
    tune.add_argument("model", metavar="MODEL")
    tune.add_argument("--concurrency", metavar="N", help="streams at once; by default 4")
    tune.add_argument("--prompt-tokens", metavar="N", help="by default 512")
    tune.add_argument("--trials", metavar="N", help="the most restarts to spend; by default 16")
    selftest = commands.add_parser("selftest", help="try on your GPUs what our lab only simulates, and write a report")
    selftest.add_argument("--output", metavar="FILE", help="by default sparkfleet-selftest.json")
    for each in (bench, tune):
        each.add_argument("--output-tokens", metavar="N", help="by default 128")
    for each in (bench, compare):
        each.add_argument("--json", action="store_true")
    for each in (bench, tune, selftest):
        playbooks.add_host_options(each)
    for name, each in {"bench": bench, "compare": compare, "tune": tune, "selftest": selftest}.items():
        each.set_defaults(run=_in(".measure", name))


def _add_key_command(commands: Any) -> None:
    key = commands.add_parser("key", help="make, list and revoke clients' keys")
    key.set_defaults(run=_in(".keys", "main"))
    actions = key.add_subparsers(dest="action", required=True)
    add = actions.add_parser("add", help="print a new key, and store it in Ansible Vault")
    revoke = actions.add_parser("revoke", help="take a key out of the inventory")
    for action in (add, revoke):
        action.add_argument("name", metavar="NAME")
    add.add_argument("--models", nargs="+", default=["*"], metavar="PATTERN", help="by default all")
    add.add_argument("--rate-limit", type=playbooks.positive, metavar="N", help="requests a minute")
    for action in (add, revoke, actions.add_parser("list", help="show the keys' names and limits")):
        playbooks.add_inventory_options(action)


def _version() -> str:
    try:
        number = metadata.version("sparkfleet")
    except metadata.PackageNotFoundError:
        number = "(not installed)"
    return f"sparkfleet {number}, from {kit.ROOT}"


def parser() -> argparse.ArgumentParser:
    from ...module_utils.endpoint.checks import BY_DEFAULT, CHECKS

    top = argparse.ArgumentParser(prog="sparkfleet", description="Verified model endpoints on Sparks and RTX machines.")
    top.add_argument("--version", action="version", version=_version())
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    init = commands.add_parser("init", help="write a fleet repository to edit")
    init.add_argument("folder", metavar="DIR", type=Path)
    first = init.add_mutually_exclusive_group()
    first.add_argument("--host", metavar="[USER@]HOST", default="spark-01", help="the first host, as for ssh")
    first.add_argument("--local", action="store_true", help="the first host is this machine")
    init.set_defaults(run=_init)

    plan = commands.add_parser(
        "plan", help="show each host's serve command, its values' sources, and what would restart"
    )
    playbooks.add_host_options(plan)
    plan.add_argument("--locked", action="store_true", help=playbooks.LOCKED)
    plan.add_argument("--offline", action="store_true", help="contact no host, registry or hub")
    plan.add_argument("--json", action="store_true")
    plan.set_defaults(run=_in(".plan", "main"))

    playbooks.add_commands(commands)
    _add_fleet_commands(commands)
    _add_model_commands(commands)
    _add_measuring_commands(commands)
    _add_key_command(commands)

    verify = commands.add_parser("verify", help="check any OpenAI-compatible endpoint; the key is OPENAI_API_KEY")
    verify.add_argument("--url", required=True, metavar="BASE", help="ends in /v1")
    verify.add_argument("--model", required=True, metavar="NAME")
    verify.add_argument(
        "--timeout", type=float, default=180, metavar="S", help="seconds of silence that count as a stall"
    )
    verify.add_argument("--task", choices=BY_DEFAULT, default="chat")
    verify.add_argument("--tools", action="store_true", help="also check tool calls over several steps")
    verify.add_argument("--image", action="store_true", help="also check image input")
    verify.add_argument("--context", action="store_true", help="also fill the context, which can freeze a Spark")
    verify.add_argument("--skip", action="append", default=[], choices=CHECKS, metavar="CHECK")
    verify.add_argument("--json", action="store_true")
    verify.set_defaults(run=_in(".examine", "verify"))

    diagnose = commands.add_parser("diagnose", help="find the cause in an engine's log")
    diagnose.add_argument("file", metavar="FILE", help="or - for standard input")
    diagnose.add_argument("--json", action="store_true")
    diagnose.set_defaults(run=_in(".examine", "diagnose_log"))
    return top


def main(argv: list[str] | None = None) -> int:
    options = parser().parse_args(argv)
    try:
        return int(options.run(options))
    except BadInput as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
