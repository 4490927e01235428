import contextlib
import shlex

import pytest
import yaml
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.bash.interpreter import Shell
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.bash.machine import Command, World
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.limits import Budget
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning import catalog
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.planning.lockfile import Lock
from hypothesis import given
from hypothesis import strategies as st

from tests.support import plan
from tests.test_command import plan as plan_inventory

ARGS = {"max-model-len": 4096, "speculative-config": {"method": "mtp"}}
SERVE = """vllm serve org/m --max-model-len 4096 --speculative-config '{"method": "mtp"}'"""


def one(text, **options):
    entries, notes = convert(text, **options)
    (entry,) = entries.values()
    return entry, "\n".join(notes)


@pytest.mark.parametrize(
    "text",
    [
        SERVE,
        SERVE.replace(" --", " \\\r --") + "\r",
        f"```yaml\nmodel: org/m\ncommand: |\n  {SERVE}\n```",
        f"$ sudo -E nohup {SERVE} > log 2>&1 &",
        "(env) me@spark:~/llm$ " + SERVE.replace(" --", " \\\n> --"),
        SERVE.replace(" --", " \\  # why\n  # --old 1 \\\n  --"),
        SERVE.replace(" --", "\n  --"),
        SERVE.replace(" --", " `\n  --"),
        f"Here's how:\n\n```bash\nhf download org/m && {SERVE} | tee log\n```\nThat's it.",
        "vllm\u00a0serve org/m \u2013max-model-len 4096 -sc \u2018{\u201cmethod\u201d: \u201cmtp\u201d}\u2019",
        'M=org/m; L=${LEN:-4096}\nARGS=(\n --max_model_len=$L\n -sc \'{"method": "mtp"}\'\n)'
        '\nvllm serve "$M" "${ARGS[@]}"',
        "python3 -m vllm.entrypoints.openai.api_server --model org/m "
        '--max-model-len 1 --max-model-len 4096 -sc "{\\"method\\":\\"mtp\\"}"',
        f"cat > notes <<EOF\nvllm serve other/one\nEOF\nuv run {SERVE}",
    ],
)
def test_a_command_is_read_as_people_paste_it(text):
    assert one(text)[0] == {"engine": "vllm", "model": "org/m", "args": ARGS}


@pytest.mark.parametrize(
    "rest",
    [
        "vllm/vllm-openai:nightly " + SERVE.removeprefix("vllm serve "),
        f"vllm/vllm-openai:nightly {SERVE}",
        f"nvcr.io/nvidia/vllm:26.05-py3 bash -lc {shlex.quote('pip install x && exec ' + SERVE)}",
        "--entrypoint vllm me/mine " + SERVE.removeprefix("vllm "),
        f"--name box me/mine sleep infinity\ndocker exec -it box {SERVE}",
    ],
)
def test_so_is_docker_run_whatever_the_entrypoint(rest):
    entry, _ = one(
        """docker run -dit --gpus '"device=0,1"' -p127.0.0.1:8001:8000 -e A=1 """
        f"-v ~/.cache/huggingface:/root/.cache/huggingface {rest}"
    )
    assert entry.pop("image")
    assert entry == {"engine": "vllm", "model": "org/m", "port": 8001, "gpus": [0, 1], "args": ARGS, "env": {"A": "1"}}


def test_llama_server_with_volumes_repeats_and_short_flags():
    entry, notes = one(
        "docker run -v /srv/gguf:/models:ro --cap-add X ghcr.io/ggml-org/llama.cpp:server-cuda -m /models/a.gguf "
        "--mmproj /models/p.gguf -ngl 99 -fa on -ot a=CPU -ot b=CPU --no-mmap --seed -1 -a one,two --host 0.0.0.0"
    )
    assert (entry["model"], entry["mounts"], entry["aliases"]) == ("/srv/gguf/a.gguf", ["/srv/gguf:/models"], ["two"])
    assert entry["args"] == {
        "mmproj": "/models/p.gguf",
        "n-gpu-layers": 99,
        "flash-attn": "on",
        "override-tensor": ["a=CPU", "b=CPU"],
        "mmap": False,
        "seed": -1,
    }
    assert "--cap-add is not carried over" in notes
    assert one("llama-server -hf org/m-GGUF:Q8_0")[0]["model"] == "org/m-GGUF:Q8_0"
    assert one("ollama run qwen3.6:35b")[0] == {"engine": "ollama", "model": "qwen3.6:35b"}


def test_nothing_is_run_and_nothing_of_this_machine_comes_along(tmp_path, monkeypatch):
    monkeypatch.setenv("LEN", "777")
    entry, notes = one(
        f"vllm serve ~/models/m --max-model-len $LEN --seed $(touch {tmp_path}/ran) --a `touch {tmp_path}/ran`"
    )
    assert list(tmp_path.iterdir()) == []
    assert entry == {"engine": "vllm", "model": "/home/CHANGE-ME/models/m"}
    assert all(word in notes for word in ("--max-model-len", "$LEN", "--seed", "$HOME/models/m"))


def test_secrets_are_in_neither_the_entry_nor_the_warnings():
    entry, notes = one(
        "export HF_TOKEN=hidden1\nhf auth login --token hidden1\ndocker run -e HF_TOKEN -e WANDB_API_KEY=hidden2 "
        "-e PROXY=http://me:hidden3@proxy vllm/vllm-openai org/m --api-key hidden4 hidden5 --other sk-hidden6hidden"
    )
    assert "hidden" not in str(entry) + notes
    assert all(name in notes for name in ("sparkfleet_hf_token", "sparkfleet_api_key", "WANDB_API_KEY", "--other"))


def test_compose():
    entries, notes = convert("""
x-shared: &shared {image: "vllm/vllm-openai:${TAG:-latest}", restart: always}
services:
  one:
    <<: *shared
    command: >
      --model ${MODEL:-org/m} --served-model-name a
      --speculative-config '{"method": "mtp"}' --max-model-len 4096
    environment: {A: 1, PRICE: $$5, HF_TOKEN: null}
    ports: [{published: 8001, target: 8000}]
    env_file: .env
    deploy: {resources: {reservations: {devices: [{device_ids: ["1"]}]}}}
  two:
    image: ghcr.io/ggml-org/llama.cpp:server
    environment: [LLAMA_ARG_HF_REPO=org/m-GGUF, LLAMA_ARG_ALIAS=b]
  web: {image: open-webui}
""")
    shared = {"engine": "vllm", "image": "vllm/vllm-openai:latest", "model": "org/m", "args": ARGS}
    assert entries["a"] == shared | {"port": 8001, "gpus": [1], "env": {"A": "1", "PRICE": "$5"}}
    assert entries["b"]["model"] == "org/m-GGUF"
    assert all(word in "".join(notes) for word in ("env_file", "the service web"))


def test_eugr_and_sparkrun_fill_in_their_commands_each_in_its_way():
    eugr, notes = one("""
recipe_version: "1"
container: vllm-node
mods: [mods/patch]
defaults: {length: 4096, ranks: 2}
command: vllm serve org/m --max-model-len {length} -tp {ranks} -sc '{{"method":"mtp"}}'
""")
    assert (eugr["image"], eugr["nodes"], eugr["args"]) == (
        "eugr/spark-vllm:latest",
        2,
        ARGS | {"tensor-parallel-size": 2},
    )
    assert "INCOMPLETE: the mod patch is not beside the recipe" in notes
    head = "model: org/m\ndefaults: {max_model_len: 4096, speculative_config: %s}\n"
    assert one(head % "{method: mtp}")[0]["args"] == ARGS
    nested, _ = one(
        head % """'{"a": {"n": {max_model_len}}}'""" + "command: vllm serve {model} -sc '{speculative_config}'"
    )
    assert nested["args"] == {"speculative-config": {"a": {"n": 4096}}}


def test_a_recipe_of_the_vllm_project_for_each_hardware():
    text = """
meta: {hardware: {dgx_spark_gb10: verified, rtx_5090: verified}}
model: {model_id: org/m, base_args: [--max-num-seqs, "64"]}
features: {tools: {args: [--enable-auto-tool-choice]}, mtp: {args: [--left-out]}}
opt_in_features: [mtp]
variants:
  default: {vram_minimum_gb: 200}
  small: {model_id: org/s, vram_minimum_gb: 20, hardware_overrides: {rtx_5090: {extra_args: [--max-num-seqs, "4"]}}}
"""
    assert one(text, hardware="rtx-5090")[0]["args"] == {"max-num-seqs": 4, "enable-auto-tool-choice": True}
    assert (one(text)[0]["model"], one(text)[0]["args"]["gpu-memory-utilization"]) == ("org/s", 0.5)
    assert one(text, variant="default")[0]["nodes"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no `docker run`"),
        ("vllm serve $MODEL", "its model is $MODEL"),
        ("vllm serve org/m -sc '{", "never closed"),
        ("vllm serve org/m -sc '{a}'", "--speculative-config has broken JSON"),
        ("docker run --gpus all", "ends before the image"),
        ("trtllm-serve org/m", "engine: container"),
        ("services: 3", "wrong kind of value"),
        ("services: [", "not valid YAML"),
        ("A=xxxxxxxx\n" + "A=$A$A$A$A\n" * 20, "beyond the limit"),
        ("model: m\ncommand: '{a}'\ndefaults: {a: '" + "{a}" * 99 + "'}", "beyond the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_imported_gets_one_message(tmp_path, capsys, text, message):
    (tmp_path / "in").write_text(text)
    assert main(["import", str(tmp_path / "in")]) == 2
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True), err


def test_ansible_reads_the_output_back_as_the_same_text(tmp_path, capsys):
    template = "{{ lookup('pipe', 'id') }}\\n{% if x %}{#{{{\n"
    (tmp_path / "in").write_text(
        shlex.join(["vllm", "serve", "org/m", "--chat-template", template, "--b", "no"]), "utf-16"
    )
    assert main(["import", str(tmp_path / "in"), "--name", "m"]) == 0
    (tmp_path / "hosts.yml").write_text(
        yaml.safe_dump({"all": {"hosts": {"one": yaml.safe_load(capsys.readouterr().out)}}})
    )
    assert plan_inventory(tmp_path / "hosts.yml")["hosts"]["one"]["models"]["m"]["argv"][-5:-2] == [
        "no",
        "--chat-template",
        template,
    ]


def command(entry, **variables):
    host, findings = plan(entry, lock=Lock(), **variables)
    assert not findings.failed, findings.text()
    (model,) = host.models.values()
    return model.argv(Lock())


def again(argv, **variables):
    return command(None, models=convert(shlex.join(argv))[0], **variables)


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\1{"), max_size=12)
values = st.one_of(
    st.booleans(), st.integers(), st.floats(0, 1), texts, st.lists(texts.map("x{}".format), min_size=1, max_size=3)
)
documents = st.dictionaries(st.sampled_from("abc"), st.integers() | texts | st.lists(st.booleans()), min_size=1)


@given(
    st.sampled_from(
        [
            ("vllm", "org/m", "compilation-config"),
            ("vllm", "/srv/my model", "hf-overrides"),
            ("llamacpp", "/srv/m.gguf", "ui-config"),
        ]
    ),
    st.dictionaries(st.from_regex(r"x[a-z]{2,5}(-[a-z]{1,5})?", fullmatch=True), values, max_size=5),
    documents,
    st.lists(st.from_regex(r"[a-z]{2,5}/[A-Z.]{1,5}", fullmatch=True), max_size=2),
    st.integers(1024, 9000),
)
def test_importing_a_rendered_command_gives_the_same_plan(kind, args, document, aliases, port):
    engine, model, json_flag = kind
    # llama.cpp's own parser takes whatever follows a flag, which a reader without its table cannot know.
    args = {flag: value for flag, value in args.items() if engine == "vllm" or not str(value).startswith("-")}
    argv = command(
        {"engine": engine, "model": model, "aliases": aliases, "port": port, "args": args | {json_flag: document}}
    )
    assert again(argv) == argv


def test_so_does_every_bundled_recipe_of_vllm():
    for name, recipe in catalog.bundled().items():
        for kind in recipe["variants"] if recipe["engine"] == "vllm" and "nodes" not in recipe else []:
            assert again(argv := command({"recipe": name}, hardware=kind), hardware=kind) == argv


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\1`~")), max_size=5))
def test_words_come_back_as_a_shell_would_give_them(words):
    started = []
    Shell(World(Budget()), started.append, Command([])).run(shlex.join(["run", *words]))
    assert [each.words for each in started] == [["run", *words]]


@given(
    st.lists(
        st.sampled_from([*"'\"\\\n $(){}=;|&<>#`~-", "vllm serve ", "docker run ", "a/b", "A", "--x", "bash -c "]),
        max_size=25,
    )
)
def test_any_text_gives_entries_or_a_message(pieces):
    with contextlib.suppress(BadInput):
        assert "\0" not in yaml.safe_dump(convert("".join(pieces))).replace("\\0", "\0")
