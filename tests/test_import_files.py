import shlex

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.cli.main import main
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.findings import BadInput
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing import holes
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.command import convert
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.documents import split_words
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.interpolation import Interpolator, read_env_file
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.importing.limits import Budget
from hypothesis import given
from hypothesis import strategies as st

from lab.imports.real_compose import Truth, differences
from tests.test_import import one


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$A ${A}x $$A $${A} $1 $@ $", "a ax $A ${A} $1 $@ $"),
        ("${EMPTY:-d} ${EMPTY-d} ${NONE-d} ${NONE:-${NONE:-${A}}}", "d  d a"),
        ("${A:+y} ${EMPTY:+y} ${EMPTY+y} ${NONE+y}", "y  y "),
        ('${NONE:-{"k": {"l": 1}}}!', '{"k": {"l": 1}}!'),
        ("${A:?say} ${NONE:?say}", "a " + holes.unset("NONE")),
    ],
)
def test_interpolation(text, value):
    assert Interpolator({"A": "a", "EMPTY": ""}, Budget()).fill(text) == value


def test_env_files():
    text = """# no\nexport A=1 # why\nB = "x\\t${A}"\nC='$A\nz'\nD=a#b\nOUTER=loses\nE: ${OUTER}\n"""
    assert read_env_file(text, {"OUTER": "o"}, Budget()) == {
        "A": "1",
        "B": "x\t1",
        "C": "$A\nz",
        "D": "a#b",
        "OUTER": "loses",
        "E": "o",
    }


@given(st.lists(st.text(st.sampled_from("a '\"\\$#\té"), max_size=6), max_size=5))
def test_a_command_as_text_splits_into_its_words(words):
    assert split_words(shlex.join(words), "command") == words


def test_compose_with_the_files_that_it_names(tmp_path, capsys):
    (tmp_path / "base").mkdir()
    (tmp_path / ".env").write_text("LENGTH=4096\nPASSED=yes\n")
    (tmp_path / "base/vars").write_text("A=file\nB=file\n")
    (tmp_path / "base/common.yml").write_text("""
services:
  engine:
    image: vllm/vllm-openai
    env_file: vars
    environment: [B=base, C=base]
    volumes: [./t.jinja:/t.jinja, /old:/models]
    entrypoint: [bash, -c, 'exec vllm serve "$$@" --seed $${SEED:-1}', --]
    command: org/replaced
""")
    (tmp_path / "chat.yml").write_text("""
services:
  chat:
    extends: {file: base/common.yml, service: engine}
    environment: {C: own, SEED: 7, PASSED: null}
    volumes: [/srv:/models]
    command: /models/m --max-model-len ${LENGTH:-1}
""")
    (tmp_path / "compose.yml").write_text("include: [chat.yml]")
    assert one("include: [chat.yml]", folder=tmp_path)[0] == {
        "engine": "vllm",
        "image": "vllm/vllm-openai",
        "model": "/srv/m",
        "mounts": ["/CHANGE-ME/base/t.jinja:/t.jinja"],
        "args": {"max-model-len": 4096, "seed": 7},
        "env": {"A": "file", "B": "base", "C": "own", "SEED": "7", "PASSED": "yes"},
    }
    assert main(["import", str(tmp_path / "compose.yml")]) == 0
    assert ".env is read too" in capsys.readouterr().err


def test_compose_reads_plain_values_and_commands_in_its_own_way():
    entry, _ = one("services: {m: {image: a/llama.cpp, command: [-hf, o/m, -fa, on], ports: [81:22]}}")
    assert (entry["args"], entry["port"]) == ({"flash-attn": "on"}, 81)
    entry, notes = one("services: {m: {image: a/vllm, command: o/m --a ';' --b x;y --c 1}}")
    assert (entry["args"], "unquoted ;" in notes) == ({"a": ";", "b": "x"}, True)


def test_a_whole_path_is_the_hosts_and_is_not_read(tmp_path):
    (tmp_path / "vars").write_text("A=1")
    entry, notes = one(f"services: {{m: {{image: a/vllm, command: o/m, env_file: {tmp_path}/vars}}}}", folder=tmp_path)
    assert ("env" in entry, "not at hand" in notes) == (False, True)


def test_a_systemd_unit():
    entry, notes = one(r"""
[Service]
Environment="FLAGS=-c 4096 --jinja" NAME=a
ExecStart=/bin/replaced
ExecStart=
WorkingDirectory=/srv
ExecStartPre=-/usr/bin/mkdir -p /srv
ExecStart=/opt/llama-server -m ${NAME}.gguf $FLAGS \
# --left-out \
  --chat-template-kwargs '{"p": "5%% $$x"}'
""")
    assert (entry["model"], notes) == ("/srv/a.gguf", "")
    assert entry["args"] == {"ctx-size": 4096, "jinja": True, "chat-template-kwargs": {"p": "5% $x"}}


def test_a_file_that_a_script_writes():
    unit = "[Service]\nUser=$USER\nExecStart=/bin/vllm serve $M"
    assert one(f"M=org/m\nsudo tee /etc/a.service <<END\n{unit}\nEND")[0]["model"] == "org/m"
    compose = "services:\n  m: {image: a/vllm, command: $M --seed $S}"
    entry, notes = one(f"M=org/m\ncat > compose.yml <<END\n{compose}\nEND\ndocker compose up -d")
    assert (entry["model"], "$S" in notes) == ("org/m", True)


def test_llama_swap():
    entries, notes = convert("""
macros: {length: 1, server: "llama-server --port ${PORT} -c ${length}"}
models:
  coder:
    macros: {length: 4096}
    cmd: |
      ${server}
      # --left-out
      -m "/srv/my ${MODEL_ID}.gguf"
    env: [CUDA_VISIBLE_DEVICES=1]
    aliases: [gpt-4o]
    ttl: 90
    filters: {stripParams: top_p}
  boxed: {cmd: "docker run -p ${PORT}:8000 vllm/vllm-openai org/m"}
  speech: {cmd: whisper-server}
""")
    assert entries == {
        "coder": {"engine": "llamacpp", "model": "/srv/my coder.gguf", "aliases": ["gpt-4o"], "gpus": [1]}
        | {"on_demand": True, "idle_minutes": 1.5, "args": {"ctx-size": 4096}},
        "boxed": {"engine": "vllm", "image": "vllm/vllm-openai", "model": "org/m", "on_demand": True},
    }
    assert all(word in "".join(notes) for word in ("filters", "speech is left out"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {name: a}", "its model is no text"),
        ("services: {a: {extends: b}, b: {extends: a}}", "extends itself"),
        ("services: {a: {extends: {file: b.yml, service: b}}}", "b.yml, which is not at hand"),
        ("services: {a: {image: a/vllm, command: {a: b}}}", "command has the wrong kind"),
        ("services: {a: {image: a/vllm, command: '${A%x}'}}", "Compose does not accept"),
        ("services: {a: {image: '" + "${A:-" * 40 + "'}}", "deeper than 32"),
        ("services: {a: {image: ollama/ollama}}", "Ollama with no model"),
        ("macros: {a: '${a}'}\nmodels: {m: {cmd: '${a}'}}", "deeper than 32"),
        (f"a: &a {'x' * 100_000}\nservices: [{'*a, ' * 1000}]", "limit of 16 MiB"),
        ("[Service]\nUser=a", "no ExecStart"),
        ("[Service]\nExecStart=vllm serve org/m\n  --seed=1", "lacks its backslash"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_gives_its_reason(text, message):
    with pytest.raises(BadInput, match=message):
        convert(text)


def test_the_judge_of_compose_files_notices_each_kind_of_fault():
    truth = Truth("vllm", {"model": ["/m/a"], "seed": ["1"], "eager": []}, {"A": "1"}, {"/m": "/srv"}, {"8000": "81"})
    right = {"engine": "vllm", "model": "/srv/a", "port": 81, "args": {"seed": 1, "eager": True}}
    assert differences("a", right, truth) == []
    wrong = {"engine": "vllm", "model": "/CHANGE-ME/b", "args": {"seed": 2, "more": 1}, "env": {"A": "2"}}
    assert sorted(differences("a", wrong, truth)) == ["--eager", "--more", "--seed", "A", "model", "port"]
