"""sparkfleet recipes, fit and import: commands about models, which need no host."""

import argparse

from .record import INVENTORY, JSON, Argument, Command, Topic, positive


def _recipes(options: argparse.Namespace) -> int:
    from . import catalog

    return catalog.recipes(options)


def _fit(options: argparse.Namespace) -> int:
    from . import catalog

    return catalog.fit(options)


def _import(options: argparse.Namespace) -> int:
    from ..importing import command

    return command.main(options)


_JUDGING = (
    *INVENTORY,
    Argument("--hardware", action="append", help="by default the inventory's sparkfleet_hardware, or all"),
    JSON,
)
COMMANDS = [
    Command(
        "recipes",
        "list the recipes, and whether each fits your hardware",
        [Argument("--schema", action="store_true", help="print the JSON Schema of a recipe, for editors"), *_JUDGING],
        run=_recipes,
        topic=Topic.MODELS,
        example="sparkfleet recipes --hardware rtx-5090",
    ),
    Command(
        "fit",
        "draw a model's memory budget, without its weights; exit 1 if nothing holds it",
        [
            Argument("model", metavar="MODEL", help="a recipe, or a Hugging Face id"),
            Argument("--engine"),
            Argument("--set", action="append", default=[], metavar="FLAG=VALUE", help="such as max-model-len=32768"),
            Argument("--gpus", type=positive, metavar="N", help="cards in each host"),
            Argument("--nodes", type=positive, metavar="N", help="hosts that share it"),
            Argument("--offline", action="store_true", help="go by the recipes and the lock file alone"),
            *_JUDGING,
        ],
        run=_fit,
        topic=Topic.MODELS,
        example="sparkfleet fit qwen3.6-35b-a3b --set max-model-len=32768",
    ),
    Command(
        "import",
        "turn a pasted command, a Compose file or a recipe into inventory entries",
        [
            Argument("file", metavar="FILE", help="or - for standard input"),
            Argument("--name", help="the name that clients are to ask for"),
            Argument("--hardware", type=str.lower, help="for a recipe with settings for several; by default dgx-spark"),
            Argument("--variant", help="for a recipe of vllm-project/recipes; by default one that the hardware holds"),
        ],
        run=_import,
        topic=Topic.MODELS,
        example="sparkfleet import docker-compose.yml --name coder",
    ),
]
