"""Which event of a log is its root. All logs here are made up."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.diagnose import (
    ECHO_ADVICE,
    NO_ERROR,
    UNKNOWN_ADVICE,
    attempts,
    diagnose,
    events,
    lines,
)
from hypothesis import given, settings
from hypothesis import strategies as st

START = "(APIServer pid=1) INFO 03-04 10:00:00 [utils.py:1] non-default args: {'port': 8000}\n"
READY = "(APIServer pid=1) INFO:     Application startup complete.\n"
SERVED = '(APIServer pid=1) INFO:     127.0.0.1:5 - "POST /v1/completions HTTP/1.1" 200 OK\n'
GAVE_UP = "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.\n"
DEAD = "(APIServer pid=1) vllm.v1.engine.exceptions.EngineDeadError: EngineCore encountered an issue.\n"
KILLED = "sparkfleet: the engine exited with status 137\n"
FROM = "\nThe above exception was the direct cause of the following exception:\n\n"
DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def traceback(message, function="run", source="work()"):
    return f'Traceback (most recent call last):\n  File "/x/y.py", line 3, in {function}\n    {source}\n{message}\n'


def prefixed(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())


def logged(text, process="EngineCore pid=9", level="ERROR", origin="core.py:5"):
    return prefixed(f"({process}) {level} 03-04 10:00:01 [{origin}] ", text)


CRASH = logged("EngineCore failed to start.\n" + traceback("TypeError: a new fault")) + GAVE_UP


@pytest.mark.parametrize(
    "prefix",
    [
        "",
        "  ",
        "> ",
        "vllm-1  | ",
        "Mar 04 10:00:01 spark-01 docker[77]: ",
        "févr. 04 10:00:01 spark-01 docker[77]: ",
        "2026-03-04T10:00:01.123456789Z ",
        "2026-03-04T10:00:01+01:00 spark-01 python3[77]: ",
        "10:00:01 ",
        "[launcher] ",
        "[rank0]: ",
        "(VllmWorker rank=1 pid=4) ",
        "\x1b[1;36m",
    ],
)
def test_what_stands_before_each_line_changes_nothing(prefix):
    harmless = "ERROR 03-04 09:59:59 [plugin.py:1] Could not load a plugin. Error: none\n"
    assert diagnose(prefixed(prefix, harmless + START + CRASH)).cause == "TypeError: a new fault"
    assert diagnose(prefixed(prefix, harmless + START + READY)) == NO_ERROR


def test_a_traceback_behind_an_unknown_prefix_or_with_no_indentation():
    text = traceback("TypeError: a new fault", source='fail("CUDA out of memory")')
    assert diagnose(prefixed("pod/a@b ~ ", text)).line.endswith("TypeError: a new fault")
    assert diagnose(text.replace("  ", "")).line == "TypeError: a new fault"


def test_a_launcher_that_passes_everything_on_as_information():
    log = prefixed("2026-03-04 10:00:01,000 - INFO - engine: ERROR 03-04 10:00:01 [a.py:1] ", traceback("TypeError: a"))
    assert diagnose(log).cause == "TypeError: a"


def test_a_failed_allocation_is_the_root_of_the_assertion_after_it():
    failed = "reserve: failed to allocate Other0 buffer of size 9"
    assert diagnose(f"{failed}\na.cpp:9: GGML_ASSERT(buffer) failed\nAborted").line == failed


def test_quoted_source_is_no_evidence():
    found = diagnose(traceback("TypeError: a new fault", source='check(\n        "CUDA out of memory"\n    )'))
    assert (found.cause, found.advice) == ("TypeError: a new fault", UNKNOWN_ADVICE)


def test_the_statement_that_raises_is_not_the_error():
    assert diagnose(traceback("a.TimeoutError", source="raise a.TimeoutError")).line == "a.TimeoutError"


def test_a_later_known_error_lends_no_advice_to_the_root():
    assert diagnose(CRASH + traceback("OSError: [Errno 98] Address already in use")).advice == UNKNOWN_ADVICE


@pytest.mark.parametrize(
    ("inner", "link", "outer", "root"),
    [
        ("OSError: the first", FROM, "RuntimeError: loading failed", "the first"),
        ("OSError: the first", DURING, "OSError: No space left on device", "the first"),
        ("AttributeError: the first", FROM, "RuntimeError: loading failed", "the first"),
        ("KeyError: 'new_type'", DURING, "ValueError: no such type", "no such type"),
        ("ImportError: no fast path", DURING, "ValueError: no slow path", "no slow path"),
        ("KeyError: 'x'", FROM, "RuntimeError: WorkerProc initialization failed", "'x'"),
        ("httpx.HTTPStatusError: 401", FROM, "OSError: You are trying to access a gated repo.", "gated repo."),
        (
            "torch.OutOfMemoryError: CUDA out of memory.",
            FROM,
            "RuntimeError: CUDA out of memory occurred when warming up sampler",
            "sampler",
        ),
    ],
)
def test_a_chain_of_exceptions(inner, link, outer, root):
    assert diagnose(logged(traceback(inner) + link + traceback(outer)) + GAVE_UP).line.endswith(root)


def test_processes_that_write_at_the_same_time():
    message = "pydantic_core.ValidationError: 1 validation error for X\n  Value error, too wide [type=value_error]"
    first = logged(traceback(message), "Worker_TP0 pid=2").splitlines()
    second = logged(traceback("RuntimeError: Connection closed by peer"), "Worker_TP1 pid=3").splitlines()
    mixed = [line for pair in zip([*second, ""], first, strict=True) for line in pair]
    assert diagnose("\n".join(mixed)).cause.startswith("Value error, too wide")


@pytest.mark.parametrize("wrap", [str, logged])
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            "a.ValidationError: 1 validation error for X\nblock_size\n  Input should be 16 [type=literal_error]",
            "block_size: Input should be 16 [type=literal_error]",
        ),
        (
            "RuntimeError: Ninja build failed. Ninja output:\nFAILED: [code=1] a.o\na.cu(4): error: no type named b\n"
            "ninja: build stopped: subcommand failed.",
            "a.cu(4): error: no type named b",
        ),
        ("torch.BackendCompilerFailed: backend='inductor' raised:\nTypeError: a new fault", "TypeError: a new fault"),
        (
            "RuntimeError: Error raised in subprocess:\na.py:1: RuntimeWarning: odd\nand so on\n"
            + traceback("TypeError: a new fault"),
            "TypeError: a new fault",
        ),
        ("AssertionError", "AssertionError at work()"),
    ],
)
def test_a_message_of_several_lines_or_none(wrap, message, cause):
    found = diagnose(wrap(traceback(message)) + GAVE_UP)
    assert (found.cause, found.advice) == (cause, UNKNOWN_ADVICE)


@pytest.mark.parametrize("output", ["FAILED: [code=137] a.o", "FAILED: a.o\nKilled"])
def test_a_killed_compiler_is_not_a_killed_engine(output):
    log = logged(traceback(f"RuntimeError: Ninja build failed. Ninja output:\n{output}", "run_ninja"))
    assert "MAX_JOBS" in diagnose(log).advice


@pytest.mark.parametrize(
    ("warning", "failure"),
    [
        (
            "WARNING 03-04 10:00:00 [ops.py:1] Failed to import from vllm._C with ImportError('x')",
            "AttributeError: '_OpNamespace' '_C' object has no attribute 'silu'",
        ),
        ("a:1:2 [0] misc/socket.cc:9 NCCL WARN socketConnect: refused", "RuntimeError: NCCL error: remote error"),
        (
            "/x/cuda.py:1: UserWarning: CUDA initialization: CUDA unknown error",
            "RuntimeError: No CUDA GPUs are available",
        ),
    ],
)
def test_a_warning_is_the_root_only_of_the_failure_that_it_leads_to(warning, failure):
    assert diagnose(f"{warning}\n{START}{logged(traceback(failure))}{GAVE_UP}").line == warning
    assert diagnose(f"{warning}\n{START}{CRASH}").cause == "TypeError: a new fault"
    assert diagnose(f"{warning}\n{START}{READY}") == NO_ERROR


@pytest.mark.parametrize(
    "outlived",
    [
        logged(traceback("ImportError: libx.so.1: cannot open shared object file"), level="WARNING"),
        logged(traceback("ImportError: optional")) + logged("Loading weights took 3 seconds", level="INFO"),
        "Exception ignored in: <function A.__del__>\n" + traceback("AttributeError: no b"),
        logged("Could not read a tuning file"),
        logged("No fast kernels: libx.so.1: cannot open shared object file"),
    ],
)
def test_an_error_that_the_engine_outlived_is_no_cause(outlived):
    assert diagnose(START + outlived + CRASH).cause == "TypeError: a new fault"
    assert diagnose(START + outlived + READY) == NO_ERROR


def test_another_ranks_progress_does_not_excuse_a_failure():
    log = logged(traceback("TypeError: a new fault")) + logged("Loading weights took 3 s", "Worker pid=3", "INFO")
    assert diagnose(log).cause == "TypeError: a new fault"


def test_a_bad_request_counts_until_another_is_answered():
    log = START + READY + logged(traceback("ValueError: a bad request"), "APIServer pid=1")
    assert diagnose(log).cause == "ValueError: a bad request"
    assert diagnose(log + SERVED) == NO_ERROR
    assert diagnose(log + SERVED.replace("200 OK", "400 Bad Request") + KILLED).line == KILLED.strip()
    assert diagnose(log + DEAD + SERVED).cause == "ValueError: a bad request"


def test_a_tool_parsers_exception_gets_the_parsers_advice():
    log = logged("Error in extracting tool call from response.\n" + traceback("json.JSONDecodeError: no value"))
    assert "tool-call-parser" in diagnose(START + READY + log).advice
    assert "tool-call-parser" in diagnose(START + READY + log + SERVED).advice


def test_an_orderly_stop_is_no_error():
    stop = traceback("asyncio.exceptions.CancelledError") + DURING + traceback("KeyboardInterrupt: terminated")
    assert diagnose(START + READY + stop + "a.service: Main process exited, code=exited, status=143/n/a") == NO_ERROR


def test_restarts():
    assert diagnose(START + CRASH + START + READY) == NO_ERROR
    assert diagnose(START + CRASH + START).cause == "TypeError: a new fault"
    assert diagnose(START + CRASH + START + CRASH.replace("new", "newer")).cause == "TypeError: a newer fault"
    assert diagnose(START + READY + KILLED + START + READY).advice.endswith("has started again since.")


def test_no_gpu_counts_though_the_engine_serves_but_not_after_a_better_start():
    start = "build: 9000 (abc) with cc\nmain: server is listening on http://127.0.0.1:8000\n"
    on_cpu = f"warning: no usable GPU found, --gpu-layers option will be ignored\n{start}"
    assert "found no GPU" in diagnose(start + on_cpu).cause
    assert diagnose(on_cpu + start) == NO_ERROR
    ollama = 'time=1 level=INFO msg="server config"\ntime=1 level=INFO msg="inference compute" id=0 library={}\n'
    assert "found no GPU" in diagnose(ollama.format("cuda") + ollama.format("cpu")).cause
    assert diagnose(ollama.format("cpu") + ollama.format("cuda")) == NO_ERROR


def test_the_first_of_llama_cpps_last_errors_is_the_root():
    log = (
        "0.00.1.0 E early: cannot read an optional file\n"
        + "0.00.2.0 I print_info: a = 1\n" * 30
        + "0.01.0.0 E some_step: a new fault\n0.01.0.1 E next_step: failed too\n"
        + "0.01.0.2 E main: exiting due to model loading error\n"
    )
    assert diagnose(log).cause == "some_step: a new fault"


def test_ollamas_runner_says_more_than_ollama():
    said = 'time=2026-03-04T10:00:00Z level=ERROR source=sched.go:1 msg="error loading llama server" error="{}"\n'
    ended = said.format("llama runner process has terminated: exit status 2")
    assert diagnose(f"panic: a new fault\ngoroutine 1 [running]:\n{ended}").line == "panic: a new fault"
    assert diagnose(ended).line == ended.strip()


def test_a_failed_load_that_ollama_logs_as_information():
    failed = 'time=1 level=INFO source=sched.go:1 msg="Load failed" model=/m error="a new fault"'
    assert diagnose(f'{failed}\ntime=2 level=INFO msg="server config"').line == failed
    assert diagnose(f'{failed}\ntime=2 level=INFO msg="llama runner started in 2 seconds"') == NO_ERROR


@pytest.mark.parametrize("crash", ["Segmentation fault (core dumped)", "[1] 7 segmentation fault  llama-server"])
def test_a_crash_is_the_root_unless_an_error_came_just_before(crash):
    complaint = "some_step: failed to reserve a buffer\n"
    assert diagnose(complaint + crash).line == complaint.strip()
    assert diagnose(complaint + "a_step: done\n" * 9 + crash).line == crash
    assert diagnose(f"{crash}\n" + traceback("TimeoutError: no answer")).line == crash


def test_a_reason_that_vllms_configuration_gives_on_a_second_line_gets_its_advice():
    message = "a.ValidationError: 1 validation error for ModelConfig\n  Value error, User-specified max_model_len (9) "
    message += "is greater than the derived max_model_len (max_position_embeddings=8.0 or model_max_length=None)"
    assert "max-model-len to 8 " in diagnose(prefixed("(APIServer pid=1) ", traceback(message))).advice


def test_a_log_with_only_an_echo_asks_for_the_rest():
    assert diagnose(GAVE_UP).advice == ECHO_ADVICE


def test_the_output_of_sparkfleet_logs():
    running = "lab-01, smol:\n" + prefixed("  ", START + READY)
    heading = "lab-01, smol (failed release 0123abcd):\n"
    assert diagnose(running + heading + prefixed("  ", START + READY)) == NO_ERROR
    assert diagnose(heading) == diagnose(f"10:00:01 {heading}") == NO_ERROR
    log = running + heading + prefixed("  ", START + CRASH) + running.replace("lab-01", "lab-02")
    assert diagnose(log).cause == "TypeError: a new fault"


def test_a_kill_is_the_root_unless_an_error_came_first():
    assert "killed" in diagnose(START + logged("Could not read a tuning file") + KILLED).cause
    assert diagnose(logged("Got fatal signal from worker processes") + "Killed").advice == UNKNOWN_ADVICE
    assert diagnose(START + CRASH + KILLED).cause == "TypeError: a new fault"


def test_a_flood_of_errors_keeps_the_first_in_bounded_memory():
    log = "TypeError: the first\n" + "ValueError: another\n" * (2 * attempts.MOST_EVENTS)
    assert len(attempts.follow(events.group(lines.read(log))).latest.errors) == attempts.MOST_EVENTS
    assert diagnose(log).line == "TypeError: the first"


PIECES = (START + READY + SERVED + CRASH + DEAD + KILLED + FROM + DURING + traceback("KeyError:")).splitlines()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_the_line_is_always_one_of_the_logs(pieces):
    assert diagnose("\n".join(pieces)).line in {"", *(piece.strip() for piece in pieces)}
