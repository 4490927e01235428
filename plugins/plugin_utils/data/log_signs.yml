---
# How to read an engine's log. Each list holds patterns for a line's message, without its time, level or process.

# The engine begins anew.
start:
  - 'vLLM API server version'
  - '^non-default args: '
  - '^(\w+: )?build:? \d+ \('
  - '^build_info: b\d|^(log_info|common_params_print_info): verbosity = '
  - 'msg="server config"|INFO server config'
  - '^Started \S*(sparkfleet|ollama|vllm|llama)'
# This process has got further, so it has outlived its errors.
progress:
  - '^(Resolved architecture|Initializing a V\d LLM engine|Starting to load model|Loading weights took)'
  - '^(Model loading took|GPU KV cache size|Graph capturing finished|init engine \(profile)'
  - '^(Using max model len|Chunked prefill is enabled|Available KV cache memory|torch\.compile t(akes|ook))'
  - '^(llm_)?load_tensors: (loading model tensors|offloaded \d)'
  - '^llama_context: constructing'
ready:
  - '^Application startup complete'
  - '(?<!HTTP )server is listening on'
  - '^(main|srv +\w+): model loaded'
  - '(llama runner|llama-server) started in'
# A request for tokens or embeddings was answered, or refused as the client's mistake.
served:
  - '"POST /\S+ HTTP/[\d.]+" (200|400|422)'
  - 'request: POST /\S+ \S+ 200|status=200 method="POST"'
  - '\| 200 \|[^|]*\|[^|]*\| POST +"/(api/(chat|generate|embed)|v1/)'

# Errors that are logged at a lower level, by their first words.
understated:
  - 'msg="(Load failed|NewLlamaServer failed)"'

# The engine or its runner has ended.
death:
  - 'EngineDeadError|Engine ?[Cc]ore\w* (initialization failed|failed to start|encountered)|died unexpectedly'
  - 'Engine process failed|WorkerProc (initialization failed|failed to start|hit an exception)'
  - 'exiting due to|(runner|llama-server)( process)?( has)? (terminated|no longer running)|error loading llama server'
  - 'msg="Load failed"'
  - '^sparkfleet: |Main process exited|exited with code|core dumped|Killed|[Ss]egmentation fault'
  - '^SIG[A-Z]+: |^panic: |GGML_ASSERT|^CUDA error|^terminate called'

# Errors that healthy starts and orderly stops show too.
harmless:
  - 'Failed to import Triton kernels|No module named .vllm\._version|Failed to read commit hash'
  - 'Error retrieving safetensors|Using default MoE config|NCCL INFO|ibv_set_ece|Could not find: libnccl-'
  - '^(asyncio\.(exceptions\.)?CancelledError|KeyboardInterrupt|SystemExit)'
  - 'failed to (mlock|munlock|allocate [\d.]+ M\w+ of pinned memory)|Failed to allocate pinned memory|failed to find ggml_backend_\w+ in'
  - '(llama|common)_(params_fit|fit_params)\w*: '
  - 'failed to find a memory slot|failed to find free space in the KV cache'
  - "Couldn't find '\\S*id_ed25519'"
  - 'Main process exited, code=\w+, status=(0|15|143)/|exited with code (0|143)\b'
  - 'instance name=.{1,200} exited with status 0|failed to allocate graph, reserving|call reserve$|: skipping kernel_'
  - '^sparkfleet: \S+ is stopped, or has no good release|\(failed release \w+\)'
  - '^(llama_model_loader: - |print_info: |llm_load_print_meta: |\[GIN\] |\$ |(\| \d\d\d \|))'
  - 'wait4\.c: No such file|^ptrace: |^No stack\.|^Could not attach to process'

# Errors that only say that another one happened.
echo:
  - 'EngineDeadError|EngineGenerateError|AsyncEngineDeadError|MQEngineDeadError'
  - 'Engine ?[Cc]ore\w* (initialization failed|failed to start|encountered)|Engine process failed to start'
  - 'WorkerProc (initialization failed|failed to start|hit an exception)|died unexpectedly'
  - 'See (root cause|stack trace)|failed to be inspected|Error in inspecting model architecture'
  - 'Error executing method|Exception in (worker|ASGI application)|AsyncLLM output_handler failed'
  - '^Dumping (input data|scheduler)|^Error in chat completion stream generator|^Error in preprocessing prompt'
  - '^(RuntimeError: cancelled|EOFError$|BrokenPipeError|(\w+\.)*ChildFailedError)'
  - 'worker died|pid \d+ died, exit code'
  - 'ExceptionGroup: |^Engine background task failed'
  - 'exiting due to|failed to load (the )?(draft |multimodal )?model(,? .[^ ]*$|$| from )|(exception|error) loading model$'
  - 'failed to create (context|llama_context)|unable to load model|Failed to load model from file'
  - 'Failed with result|Failed to start \S+\.service|ninja: build stopped|^compilation terminated'
  - '^sparkfleet: its restart budget'
  - '\.(cu|cpp|hpp):\d+: (CUDA|ROCm|SYCL) error$|^ggml_cuda_compute_forward: \w+ failed'
  - '^(CUDA kernel errors might be|For debugging consider|Compile with .TORCH_USE_CUDA_DSA|Search for .cudaError)'

# Errors that say what failed, but leave the reason to another line.
vague:
  - 'CalledProcessError|^terminate called|^SIGABRT|Aborted( +\(core dumped\)|$)|signal arrived during cgo'
  - '(process has terminated|no longer running|(runner|llama-server) terminated)"?(:| error=)? ?"?(exit status|signal: abort|-?\d|%!w|$)'
  - 'msg="Load failed" .{0,400}(EOF|model failed to load)'
  - 'exited with (status|code) \d+|Main process exited'
  - 'Connection (closed|reset) by peer'
  - '^FAILED: |Failed to load CLIP model|llama_model_loader: failed to load model|Exception caught at file|Auto-detected mode as .legacy.$'

# A signal ended the process.
crash:
  - '(?i:segmentation fault|segfault encountered|illegal (hardware )?instruction|bus error|floating point exception)'
  - '^SIG(SEGV|ILL|BUS|FPE): |^Fatal Python error|\babort(ed)?  |Abort trap|by signal SIG(SEGV|ILL|BUS)'
  # vLLM then kills itself, which must not pass for a kill from outside.
  - '^Got fatal signal from worker'

# Lines other than Python's exceptions with which a program gives up.
fatal:
  - 'error loading model|failed to initialize the context: |^gguf_init\w*: .*(failed|invalid|bad |duplicate)'
  - 'GGML_ASSERT|^(CUDA|ROCm|SYCL|cuBLAS) error|^what\(\): |^(panic|fatal error): '
  - '^\S+\.(c|cc|cpp|cu|cuh|h):\d+: (?!warning|note)|Assertion .{1,300} failed|failed assertion'
  - 'memory allocation of size \d+ failed|failed to allocate \w+ buffer of size|^Memory access fault'
  - 'Watchdog caught collective operation timeout|watchdog thread terminated with exception'
  - '^UNREACHABLE executed|^LLVM ERROR|libc\+\+abi: terminating'
  - '^([\w./-]+( serve)?: )?[Ee]rror: |Error response from daemon|^nvidia-container-cli: '
  - '^\S+: (fatal )?error( #?[\w-]+)?: |^(ptxas|nvcc) +(fatal|error)'
  - '^Value error, '
  - 'process has terminated: |msg="(error loading llama server|Load failed)"'

# Words that make a line with no level an error.
complaint:
  - '(?i:\b(error|fatal|failed|failure|fault|denied|timed out|out of memory|cannot|unable to|could not|couldn.t|invalid|unsupported|not supported)\b(?![=_"]))'

# First lines of messages that go on below, and the lines there that say what is wrong.
opener:
  - 'validation errors? for|Ninja build failed|Error building extension|PTXAS error|CompilationError'
  - 'NCCL error|Error\(s\) in loading state_dict|(Error|Exception|raised|subprocess|output):$'
telling:
  - '\[type=\w|^(Value error|Assertion failed), '
  - '(fatal )?error( #?[\w-]+)?: (?!ld returned)|fatal +: |cannot find -l|undefined reference|: not found$'
  - '^(size mismatch|Missing key|Unexpected key)|^\w+Error\('
