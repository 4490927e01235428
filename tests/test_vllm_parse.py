"""The dry parse, against a stub package in each layout that vLLM has had. `make upstream` runs the real one."""

import subprocess
import sys

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.engines import ENGINES

COMMON = {
    "platforms/__init__": """
class current_platform:
    is_unspecified = staticmethod(lambda: True)
""",
    "platforms/cpu": "class CpuPlatform: ...",
    "utils/argparse_utils": "from argparse import ArgumentParser as FlexibleArgumentParser",
    "reasoning": """
class ReasoningParserManager:
    list_registered = staticmethod(lambda: ["deepseek_r1", "qwen3"])
""",
}
PARSER = """
import vllm.platforms

def make_arg_parser(parser):
    vllm.platforms._current_platform
    parser.add_argument("model_tag")
    parser.add_argument("--enable-auto-tool-choice", action="store_true")
    for flag in ("tool-call-parser", "reasoning-parser", "reasoning-parser-plugin"):
        parser.add_argument("--" + flag)
    return parser

def validate_parsed_serve_args(args):
    if args.enable_auto_tool_choice and not args.tool_call_parser:
        raise TypeError("--enable-auto-tool-choice requires --tool-call-parser")
"""
# Like the real one, this does not look at --reasoning-parser.
NAMES = """
def validate_api_server_args(args):
    if args.tool_call_parser not in (None, "hermes"):
        raise KeyError("invalid tool call parser: " + args.tool_call_parser)
"""
COMMAND = """
from vllm.entrypoints.{place} import make_arg_parser, validate_parsed_serve_args

class ServeSubcommand:
    def subparser_init(self, subparsers):
        return make_arg_parser(subparsers.add_parser("serve"))

    def validate(self, args):
        validate_parsed_serve_args(args)
"""
LAYOUTS = {
    "openai": {"entrypoints/openai/cli_args": PARSER, "entrypoints/openai/api_server": NAMES},
    "0.32": {
        "entrypoints/launchers/cli_args": PARSER,
        "entrypoints/launchers/launcher": NAMES,
        "entrypoints/cli/serve": COMMAND.format(place="launchers.cli_args"),
    },
    "0.35": {
        "entrypoints/common/cli_args": PARSER + NAMES,
        "entrypoints/cli/serve": COMMAND.format(place="common.cli_args"),
    },
    "0.35, whose engine cannot be imported": {
        "entrypoints/common/cli_args": PARSER + NAMES,
        "entrypoints/cli/serve": "raise OSError('libcuda.so.1: cannot open shared object file')",
    },
    "a parser that has moved again": {
        "entrypoints/elsewhere": PARSER,
        "entrypoints/openai/api_server": NAMES,
        "entrypoints/cli/serve": COMMAND.format(place="elsewhere"),
    },
}


@pytest.fixture
def parse(tmp_path):
    def run(modules, flags=""):
        for name, text in (COMMON | modules).items():
            path = tmp_path / f"vllm/{name}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        _, *command = ENGINES["vllm"].rehearsal(["vllm", "serve", "org/model", *flags.split()])
        done = subprocess.run([sys.executable, "-S", *command], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, done.stderr.strip().rpartition("\n")[2]

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_good_arguments_pass(parse, layout):
    flags = "--reasoning-parser qwen3 --enable-auto-tool-choice --tool-call-parser hermes"
    assert parse(LAYOUTS[layout], flags) == (0, "")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--swap-space 4", "unrecognized arguments: --swap-space"),
        ("--reasoning-parser qwen", "invalid reasoning parser: qwen (choose from deepseek_r1, qwen3)"),
        ("--tool-call-parser hermez", "invalid tool call parser: hermez"),
        ("--enable-auto-tool-choice", "requires --tool-call-parser"),
    ],
)
def test_wrong_arguments_are_refused(parse, layout, flags, cause):
    status, last_line = parse(LAYOUTS[layout], flags)
    assert status in (1, 2)
    assert cause in last_line


def test_a_missing_optional_library_stays_out_of_the_output(parse):
    noisy = "import logging; logging.warning('No module named torchcodec')" + PARSER + NAMES
    assert parse({"entrypoints/common/cli_args": noisy}) == (0, "")


def test_reasoning_parsers_are_found_in_the_older_table(parse):
    modules = LAYOUTS["openai"] | {"reasoning": "class ReasoningParserManager:\n    reasoning_parsers = {'qwen3': 1}"}
    assert parse(modules, "--reasoning-parser qwen3")[0] == 0
    assert parse(modules, "--reasoning-parser qwen")[0] == 1


@pytest.mark.parametrize(
    ("modules", "cause"),
    [
        ({}, "found no ServeSubcommand (it has moved), and found no make_arg_parser (it has moved)"),
        ({"entrypoints/common/cli_args": "import uvloop"}, "No module named 'uvloop'"),
        ({"platforms/__init__": "raise RuntimeError('no\\ndevice')"}, "RuntimeError: no device"),
        ({"entrypoints/common/cli_args": PARSER}, "found no validate_api_server_args"),
        (LAYOUTS["0.35"] | {"reasoning": "class ReasoningParserManager: ..."}, "no list of reasoning parsers"),
    ],
)
def test_a_check_that_cannot_run_says_why_and_does_not_pass(parse, modules, cause):
    status, last_line = parse(modules, "--reasoning-parser qwen3")
    assert status == 77
    assert cause in last_line


def test_a_plugins_parser_is_neither_refused_nor_passed(parse):
    plugin = "--reasoning-parser-plugin /mine.py --reasoning-parser"
    status, last_line = parse(LAYOUTS["0.35"], f"{plugin} mine")
    assert (status, "known only at the start" in last_line) == (77, True)
    assert parse(LAYOUTS["0.35"], f"{plugin} qwen3") == (0, "")
    assert parse(LAYOUTS["0.35"], f"{plugin} mine --swap-space 4")[0] == 2
