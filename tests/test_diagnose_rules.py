"""Each rule gives its advice on a line of its kind, and none on a line that only looks like it."""

import pytest
from ansible_collections.sparkfleet.kit.plugins.plugin_utils.diagnose import UNKNOWN_ADVICE, diagnose, knowledge

# A line, then words of its cause or advice, then the function that raised it if that matters.
EXAMPLES = """
vllm: error: unrecognized arguments: vllm serve x => Drop those words
vllm: error: unrecognized arguments: --disable-log-requests => no longer logged
vllm: error: unrecognized arguments: --old => Remove --old
sglang serve: error: unrecognized arguments: --max-model-len 8 => Remove --max-model-len
RuntimeError: Not enough memory. Please try to increase --mem-fraction-static. => Raise mem-fraction-static
Exception: Capture cuda graph failed: CUDA out of memory => Lower mem-fraction-static
RuntimeError: Hybrid (mamba/linear-attention) state cache is too small to serve any requests. => max-mamba-cache-size
ValueError: User-specified context_length (9000) is greater than the derived context_length (8192). => to 8192
RuntimeError: The memory capacity is unbalanced. Some GPUs may be occupied by other processes. => nvidia-smi
error: invalid argument: --mlock => load-mode
error: invalid argument: --odd => Remove --odd
error while handling argument "--a": the argument has been removed. use --b => Replace --a in args with --b
error while handling argument "--a": the argument has been removed => Remove --a
gguf_init_from_file: failed to open GGUF file '/m/a.gguf' (No such file or directory) => no file at /m/a.gguf
vllm serve: error: argument --dtype: invalid choice: 'x' => Correct --dtype
error: the supplied chat template is not supported: x => Correct the template
KeyError: 'invalid tool call parser: x (chose from { a })' => parser called x
KeyError: "Reasoning parser 'x' not found. Available parsers: a" => parser called x
TypeError: Error: --enable-auto-tool-choice requires --tool-call-parser => Set tool-call-parser
ValueError: Quantization method specified in the model config (fp8) does not match the other => with fp8
ValueError: Cannot find the config file for awq => checkpoint in awq
ValueError: torch.bfloat16 is not supported for quantization method gptq. => Set dtype
ValueError: The repository x contains custom code which must be executed to load it => trust-remote-code
llama_init_from_model: quantized V cache was requested, but this requires Flash Attention => cache-type-v
AssertionError: block_size (4096) must be <= max_num_batched_tokens (512). => max-num-batched-tokens to 4096
ValueError: max_tokens_per_mm_item (2496) is larger than max_num_batched_tokens (512) => to 2496
ValueError: max_num_batched_tokens (512) is smaller than max_model_len (8192). => to 8192
ValueError: LoRA rank 64 is greater than max_lora_rank 16. => max-lora-rank to 64
ValueError: moe_backend='b' is not supported for unquantized MoE. => speculative-config
ValueError: Selected backend X is not valid for this configuration. => Remove attention-backend
ValueError: fp8_e5m2 kv-cache is not supported with fp8 checkpoints. => kv-cache-dtype
ValueError: attention heads (14) must be divisible by tensor parallel size (4). => Lower tensor-parallel-size
ValueError: World size (2) is larger than the number of available GPUs (1) => more GPUs than it sees
ValueError: Free memory on device (1.0/24.0 GiB) on startup is less than desired => Only 1.0 of 24.0
ValueError: 2 GiB KV cache is needed, so the estimated maximum model length is 99. => to 99
ValueError: max seq len (9) is larger than what can be stored in KV cache (8). => to 8
ValueError: 2 GiB KV cache is needed, which is larger than the available 1 GiB => Lower max-model-len, or
ValueError: max_model_len (9) is greater than the derived max_model_len (n=8 or none) => was made for
ValueError: max_num_seqs (9) exceeds available Mamba cache blocks (8). => max-num-seqs to 8
ValueError: No available memory for the cache blocks. => Raise gpu-memory-utilization
AssertionError: Error in memory profiling. => one after another
RuntimeError: CUDA out of memory occurred when warming up sampler => Lower max-num-seqs
Error: model requires more system memory (9 GiB) than is available (8 GiB) => need 9 GiB
RuntimeError: CUDA error: out of memory => before the engine loaded => mem_get_info
torch.OutOfMemoryError: CUDA out of memory. => shorter context will not help => create_weights
alloc_buffer: allocating 9 MiB on device 0: cudaMalloc failed: out of memory => ctx-size
ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate buffer of size 9 => more memory than the host has
RuntimeError: Insufficient space in /dev/shm for a ring => --shm-size
c++: fatal error: Killed signal terminated program cc1plus => MAX_JOBS
ptxas fatal   : Value 'sm_110a' is not defined for option 'gpu-name' => TRITON_PTXAS_PATH
nvcc fatal   : Unsupported gpu architecture 'compute_121a' => compute_121a
a.c:5:10: fatal error: Python.h: No such file or directory => lacks Python.h
FileNotFoundError: [Errno 2] No such file or directory: 'ninja' => lacks ninja
CUDA error: no kernel image is available for execution on the device => not built for this GPU
nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0 => Update the driver
RuntimeError: Error 803: a mismatch => LD_LIBRARY_PATH
CUDA error: the provided PTX was compiled with an unsupported toolchain. => newer than the host's driver
Failed to initialize NVML: Driver/library version mismatch => Reboot
Failed to initialize NVML: Unknown Error => daemon-reload
nvidia-container-cli: initialization error: nvml error: driver not loaded => not loaded
ImportError: libcuda.so.1: cannot open shared object file => sees no GPU
time=1 level=INFO source=types.go:1 msg="inference compute" id=cpu library=cpu => found no GPU
ValueError: Bfloat16 is only supported on GPUs of 8.0 => dtype: half
ValueError: Not for this GPU. Minimum capability: 89. Current capability: 86. => another quantization
ValueError: type fp8e4nv not supported in this architecture. => no FP8
ValueError: No valid attention backend found for cuda => each backend's reason
CUDA error: an illegal memory access was encountered => older image
exec /usr/bin/vllm: exec format error => arm64
ImportError: /x/a.so: undefined symbol: _Z1a => do not match each other
ImportError: libcudart.so.12: cannot open shared object file => needs libcudart.so.12
RuntimeError: Failed to import from vllm._C => compiled kernels
llama_model_load: error loading model: unknown model architecture: 'new' => newer image
error loading model: unknown model architecture: 'clip' => image projector
DistNetworkError: The server socket has failed to listen on port 9: address already in use => ranks meet
OSError: [Errno 28] No space left on device => /dev/shm => open_shared_memory
ValueError: Unknown quantization method: new. Must be one of [] => quantization new
ValueError: Following weights were not initialized from checkpoint: {'visual.a.bias'} => language-model-only
ValueError: Tokenizer class TokenizersBackend does not exist => Transformers 5
docker: Error response from daemon: manifest unknown => no such image
ValueError: There is no module or parameter named 'a' in B => does not suit the checkpoint
KeyError: 'layers.0.mlp.w2_weight_scale' => does not suit the checkpoint
KeyError: 'layers.0.gate' => does not suit the checkpoint => load_weights
error loading model: done_getting_tensors: wrong number of tensors; expected 9, got 8 => newer image
mtmd_init: error: mismatch between text model (n_embd = 9) and mmproj (n_embd = 8) => Set mmproj
gguf_init_from_file: invalid magic characters: '<htm' => damaged
RuntimeError: Cannot find any model weights with `/m` => load-format
OSError: You are trying to access a gated repo. => licence
ValueError: Invalid repository ID or local directory specified: '/m'. => Correct model
OSError: outgoing traffic has been disabled. => run offline
OSError: We couldn't connect to 'https://hub.example' to load the files => reach the hub
HarmonyError: error downloading or loading vocab file => TIKTOKEN_ENCODINGS_BASE
a:1:2 [0] transport/net_ib.cc:9 NCCL WARN NET/IB : Got completion with error 12 => link between the hosts
RuntimeError: Gloo connectFullMesh failed with a timeout => link between the hosts
Error: listen tcp 127.0.0.1:11434: bind: address already in use => holds the port
OSError: [Errno 28] No space left on device => prune
PermissionError: [Errno 13] Permission denied: '/c' => owner
FileNotFoundError: [Errno 2] No such file or directory: '/srv/t.jinja' => no file at /srv/t.jinja
ValueError: The supplied chat template string (/t.jinja) appears path-like, but is not there => mounts
sparkfleet: the memory guard stopped it: 1 GiB was available => memory share
sparkfleet: the watchdog ended it: no tokens for 60 s => stall_seconds
sparkfleet: the engine did not answer within 60 s (timeouts.start) => raise timeouts.start
sparkfleet: it could not start: Docker does not answer => not started: Docker does not answer
sparkfleet: the rank on spark-02 ended: it was stopped => other host's log
sparkfleet: the engine exited with status 137 while it started => journalctl -k
vllm-1 exited with code 137 => journalctl -k
Error: llama runner process has terminated: signal: killed => journalctl -k
Error: timed out waiting for llama runner to start - progress 0.40 => OLLAMA_LOAD_TIMEOUT
NVRM: Check failed: Out of memory [NV_ERR_NO_MEMORY] => unified memory
ValueError: default chat template is no longer allowed => chat-template
ERROR 03-04 10:00:00 [p.py:1] Error in extracting tool call from response. => tool-call-parser
srv send_error: request (9 tokens) exceeds the available context size (8 tokens) => ctx-size
time=1 level=WARN source=runner.go:1 msg="truncating input prompt" limit=8 => OLLAMA_CONTEXT_LENGTH
srv send_error: error: input is too large to process. increase the physical batch size => ubatch-size
Killed => MAX_JOBS => run_ninja
"""


def example(text):
    line, words, function = [*text.split(" => "), ""][:3]
    frames = f'  File "/x/y.py", line 3, in {function}\n    work()\n' if function else ""
    if function == "run_ninja":
        frames += "RuntimeError: Ninja build failed. Ninja output:\n"
    return line, words, frames


CASES = [example(text) for text in EXAMPLES.strip().splitlines()]


@pytest.mark.parametrize(("line", "words", "frames"), CASES, ids=[case[0][:50] for case in CASES])
def test_a_known_error_gets_its_advice(line, words, frames):
    found = diagnose(frames + line)
    assert found.line == line
    assert found.advice != UNKNOWN_ADVICE
    assert words in f"{found.cause} {found.advice}"


def test_every_rule_has_an_example_that_no_earlier_rule_takes():
    def first_rule(line, frames):
        return next(rule for rule in knowledge.rules() if rule.match.search(line) and rule.inside.search(frames))

    used = [first_rule(line, frames) for line, _, frames in CASES]
    assert [rule.match.pattern for rule in knowledge.rules() if rule not in used] == []


@pytest.mark.parametrize(
    "line",
    [
        "KeyError: 'factor'",
        "KeyError: 'layers.0.gate'",
        "FileNotFoundError: [Errno 2] No such file or directory: '/root/.cache/triton/a.json'",
        "safetensors_rust.SafetensorError: device meta is invalid",
        "sparkfleet: the engine exited with status 1",
    ],
)
def test_a_line_that_only_looks_known_gets_no_advice(line):
    found = diagnose(line)
    assert (found.line, found.advice) == (line, UNKNOWN_ADVICE)
    assert "image" not in found.advice
