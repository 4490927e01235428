---
# Advice for a log's root error. Only the lines of that one event are matched, and the first rule that matches wins.
#   match   a pattern for the message. Its named groups can be used in cause and advice.
#   inside  a pattern that the last frames of the traceback must match too.
#   counts  `always` for what harms an engine that runs on, and `as-last-resort` for what healthy starts show too.
#           Both also apply to warnings.
rules:
  # Arguments
  - match: 'sglang[\w. ]{0,20}: error: (unrecognized arguments|ambiguous option): (?P<flag>\S+)'
    cause: "This SGLang does not know the argument {flag}."
    advice: "Remove {flag} from args, or correct it."
  - match: 'unrecognized arguments: (vllm )?serve\b'
    cause: The command repeats `vllm serve`, which the image's entrypoint already has.
    advice: Drop those words; give only the model and its flags.
  - match: 'unrecognized arguments: .*--disable-log-requests'
    cause: vLLM has removed the flag --disable-log-requests.
    advice: Remove disable-log-requests from args; requests are no longer logged by default.
  - match: 'unrecognized arguments: (?P<flag>.+)'
    cause: "This vLLM does not know the argument {flag}."
    advice: "Remove {flag} from args, or correct it. Flags come and go between nightlies."
  - match: 'error: invalid argument: (?P<flag>--(no-mmap|mmap|mlock))'
    cause: "llama.cpp has removed the flag {flag}."
    advice: "Remove {flag} from args. For --no-mmap, set load-mode: none."
  - match: '^error: (invalid|unknown) argument: (?P<flag>.+)'
    cause: "This llama.cpp does not know the argument {flag}."
    advice: "Remove {flag} from args, or correct it."
  - match: 'while handling argument "(?P<flag>-[\w-]+)": .{0,80}(removed|renamed|deprecated).{0,40}?(?P<successor>--\w.*)'
    cause: "llama.cpp has removed the flag {flag}."
    advice: "Replace {flag} in args with {successor}"
  - match: 'while handling argument "(?P<flag>-[\w-]+)": .{0,80}removed'
    cause: "llama.cpp has removed the flag {flag}."
    advice: "Remove {flag} from args."
  - match: 'failed to open (GGUF )?file ''(?P<path>[^'']+)''(?! \(Permission)'
    cause: &no-file "The engine finds no file at {path}."
    advice: &mount Correct the path. A file on the host that is not the model has to be listed in mounts.
  - match: 'error(: argument| while handling argument) "?(?P<flag>-[\w-]+)'
    cause: "The engine refuses the value of {flag}."
    advice: "Correct {flag} in args."
  - match: 'the supplied chat template is not supported'
    cause: llama.cpp cannot read the chat template that it was given.
    advice: Correct the template, or remove it from args so that the model's own is used.
  - match: 'invalid (?P<kind>tool call|reasoning) parser: (?P<name>\S+)'
    cause: "This vLLM has no {kind} parser called {name}."
    advice: &parsers Set tool-call-parser and reasoning-parser to names that the line lists, or use a newer image.
  - match: "Reasoning parser '(?P<name>[^']+)' not found"
    cause: "This vLLM has no reasoning parser called {name}."
    advice: *parsers
  - match: 'enable-auto-tool-choice requires --tool-call-parser'
    cause: Tool calls are turned on with no parser for them.
    advice: Set tool-call-parser in args; `sparkfleet plan` names the model's.
  - match: 'Quantization method specified in the model config \((?P<own>[\w-]+)\) does not match'
    cause: "The checkpoint is quantized with {own}, and the argument quantization names another method."
    advice: Remove quantization from args; vLLM reads the method from the checkpoint.
  - match: 'Cannot find the config file for (?P<method>\w+)'
    cause: "The argument quantization asks for {method}, and the checkpoint is not quantized that way."
    advice: "Remove quantization from args, or choose a checkpoint in {method}."
  - match: 'torch\.\w+ is not supported for quantization method (?P<method>\w+)'
    cause: "The quantization {method} does not work with this dtype."
    advice: Set dtype in args to one that the line lists.
  - match: 'contains custom code which must be executed|requires you to execute the \w+ file'
    cause: The model brings code of its own, which the engine may not run.
    advice: "If you trust its publisher, set trust-remote-code: true in args."
  - match: '(?i)V cache quantization requires flash|quantized V cache.{0,60}requires flash'
    cause: A quantized V cache needs flash attention, which is off or which this model or GPU lacks.
    advice: 'Set flash-attn: "on" in args, or remove cache-type-v.'
  - match: 'block_size \((?P<size>\d+)\) must be <= max_num_batched_tokens'
    cause: This hybrid model's cache block is larger than one batch.
    advice: &batch "Raise max-num-batched-tokens to {size} or more."
  - match: 'max_tokens_per_mm_item \((?P<size>\d+)\) is larger than max_num_batched_tokens'
    cause: One image or video takes more tokens than one batch holds.
    advice: *batch
  - match: 'max_num_batched_tokens \(\d+\) is smaller than max_model_len \((?P<size>\d+)\)'
    cause: Without chunked prefill, one batch has to hold the whole context.
    advice: "Raise max-num-batched-tokens to {size}, or lower max-model-len."
  - match: 'LoRA rank (?P<rank>\d+) is greater than max_lora_rank'
    cause: The adapter's rank is above the limit.
    advice: "Raise max-lora-rank to {rank} or more."
  - match: "moe_backend='(?P<backend>\\w+)' is not supported for unquantized MoE"
    cause: "The MoE backend {backend} was also applied to unquantized layers, such as the MTP draft's."
    advice: 'Set "moe_backend": "triton" inside speculative-config. With no draft, remove moe-backend from args.'
  - match: 'Selected backend \S+ is not valid for this configuration'
    cause: The attention backend that was asked for does not suit this model, cache type or GPU.
    advice: Remove attention-backend from args and VLLM_ATTENTION_BACKEND from env, so that vLLM chooses.
  - match: 'fp8_e5m2 kv-cache is not supported with fp8 checkpoints'
    cause: This checkpoint does not work with a KV cache in fp8_e5m2.
    advice: Remove kv-cache-dtype from args, or set it to fp8.
  - match: 'attention heads \(\d+\) must be divisible by tensor parallel|not aligned with the quantized weight shape'
    cause: The model's layers cannot be split among so many GPUs.
    advice: Lower tensor-parallel-size.
  - match: 'World size \(\d+\) is larger than|number of required GPUs exceeds the total number'
    cause: The engine is set to use more GPUs than it sees.
    advice: Lower tensor-parallel-size, or give it more cards with gpus or nodes.

  # SGLang
  - match: 'Loaded weights leave no GPU memory for the KV cache|Not enough memory\. Please try to increase --mem-fraction'
    cause: SGLang's share of the free memory is too small for the weights and a KV cache.
    advice: Raise mem-fraction-static in args, or stop other models first. Its share is of what is free at its start.
  - match: 'Capture cuda graph failed.{0,200}(out of memory|OutOfMemory)'
    cause: SGLang ran out of memory for its CUDA graphs, which are beside its share.
    advice: Lower mem-fraction-static or cuda-graph-max-bs-decode in args.
  - match: 'state cache is too small'
    cause: SGLang has too little room for this hybrid model's state to serve one request.
    advice: Raise max-mamba-cache-size or mem-fraction-static in args, or turn speculation off.
  - match: 'is greater than the derived context_length \((?P<most>\d+)\)'
    cause: The context is longer than the model was made for.
    advice: "Lower context-length in args to {most}."
  - match: 'The memory capacity is unbalanced'
    cause: Another process holds memory on one of the GPUs.
    advice: Find it with nvidia-smi on each node, and stop it.

  # Memory
  - match: 'Free memory on device.{0,20}\((?P<free>[\d.]+)/(?P<total>[\d.]+) GiB\).{0,30}less than desired'
    cause: "Only {free} of {total} GiB of GPU memory is free, which is less than vLLM's share."
    advice: >-
      Find the other process that holds the memory (`sparkfleet doctor`, nvidia-smi), often a leftover engine,
      and stop it. Lower gpu-memory-utilization only if that process has to stay.
  - match: 'KV cache is needed.{0,200}estimated maximum model length is (?P<length>\d+)'
    cause: &too-long The context is too long for the KV cache.
    advice: &shorten "Lower max-model-len to {length} or less, or raise gpu-memory-utilization."
  - match: 'max seq len.{0,100}can be stored in KV cache \((?P<length>\d+)\)'
    cause: *too-long
    advice: *shorten
  - match: 'KV cache is needed, which is larger than the available'
    cause: *too-long
    advice: Lower max-model-len, or raise gpu-memory-utilization.
  - match: 'max_model_len \(\d+\) is greater than the derived max_model_len \(\w+=(?P<length>\d+)'
    cause: The context is longer than the model was made for.
    advice: "Lower max-model-len to {length} or less."
  - match: 'exceeds available Mamba cache blocks \((?P<blocks>\d+)\)'
    cause: This hybrid model has too little state cache for so many sequences.
    advice: "Lower max-num-seqs to {blocks} or less."
  - match: 'No available memory for the cache blocks'
    cause: The weights fill the memory share and leave none for the KV cache.
    advice: Raise gpu-memory-utilization (lowering it makes this worse), or choose a smaller quantization.
  - match: 'Error in memory profiling'
    cause: Another process freed memory while vLLM measured it.
    advice: Start servers one after another, and try again.
  - match: 'out of memory occurred when warming up'
    cause: The GPU ran out of memory while vLLM warmed up with its most sequences.
    advice: Lower max-num-seqs or gpu-memory-utilization.
  - match: 'requires more system memory \((?P<needed>[^)]+)\) than is available \((?P<free>[^)]+)\)'
    cause: "The model and its context need {needed} of memory, and {free} is available."
    advice: Lower OLLAMA_CONTEXT_LENGTH or OLLAMA_NUM_PARALLEL, free some memory, or choose a smaller model.
  - match: &oom 'CUDA (error: )?out of memory|OutOfMemoryError'
    inside: 'in (mem_get_info|init_device|set_device)\b'
    cause: The GPU's memory was full before the engine loaded anything.
    advice: Another process, or one just stopped, still holds memory. Wait, or stop it; `sparkfleet doctor` names it.
  - match: *oom
    inside: 'in create_weights\b'
    cause: The weights do not fit the GPU's free memory.
    advice: Choose a smaller quantization or more GPUs, or stop what else holds memory. A shorter context will not help.
  - match: "CUDA (error: )?out of memory|cudaMalloc failed: out of memory|OutOfMemoryError|Cuda failure (2 )?'out of memory|unable to allocate CUDA\\d+ buffer"
    cause: The GPU ran out of memory.
    advice: >-
      If another process, or one just stopped, still holds memory, wait or stop it. Otherwise lower the context
      (max-model-len, ctx-size or OLLAMA_CONTEXT_LENGTH) or the batch (max-num-seqs), or choose a smaller quantization.
  - match: 'ggml_backend_cpu_buffer_type_alloc_buffer: failed to allocate|unable to allocate CPU\w* buffer|ggml_aligned_malloc: insufficient memory|DefaultCPUAllocator: .{0,30}(allocate|not enough) memory'
    cause: The engine asked for more memory than the host has.
    advice: >-
      If it was starting, lower the context length, free some memory, or choose a smaller quantization. If it was
      answering, the request was too large for it, such as an image with many pixels.
  - match: 'Error while (creating|attaching to) shared memory segment|failed to extend /dev/shm|Insufficient space in /dev/shm'
    cause: &no-shm The engine's processes could not share memory through /dev/shm.
    advice: &shm See that the container's /dev/shm has room (--shm-size or --ipc=host), and that all its ranks see the same one.
  - match: 'No space left on device'
    inside: 'shared_memory|multiprocessing/synchronize'
    cause: *no-shm
    advice: *shm

  # Compiling kernels
  - match: 'FAILED: \[code=(137|-9)\]|Killed signal terminated program|died due to signal 9'
    cause: &compiler-killed A compiler was killed, usually because parallel compilers ran the host out of memory.
    advice: &max-jobs Set MAX_JOBS in env to 4, or lower if it already is.
  - match: '^Killed$'
    inside: 'ninja'
    cause: *compiler-killed
    advice: *max-jobs
  - match: "Value '(?P<gpu>sm_\\w+)' is not defined for option 'gpu-name'"
    cause: "The ptxas that Triton brings does not know this GPU, {gpu}."
    advice: Set TRITON_PTXAS_PATH in env to a newer one, such as /usr/local/cuda/bin/ptxas of CUDA 13, or use a newer image.
  - match: "Unsupported gpu architecture '(?P<gpu>\\w+)'"
    cause: "The image's CUDA compiler does not know the architecture {gpu}."
    advice: Use an image whose CUDA supports this GPU; a Spark needs CUDA 13.
  - match: 'fatal error: (?P<part>[\w./+-]+\.(h|hpp|cuh)): No such file'
    cause: &cannot-compile "The engine compiles kernels when it starts, and the image lacks {part} for that."
    advice: &toolkit Use an image with a compiler, Python's headers and the whole CUDA toolkit.
  - match: '(Failed to find|Could not find|cannot find|No such file or directory:) ''?(\S*/)?(?P<part>C compiler|nvcc|ninja|ptxas|-l\w+)\b'
    cause: *cannot-compile
    advice: *toolkit

  # The driver and the GPU
  - match: 'no kernel image is available'
    cause: A CUDA kernel in the image was not built for this GPU.
    advice: >-
      Use an image that is built for it; a Spark or an RTX 50 card needs a recent one, with CUDA 13. If only FP4 or FP8
      checkpoints fail in vLLM, set linear-backend and moe-backend to marlin.
  - match: 'Error 804|forward compatibility was attempted|CUDA driver version is insufficient|NVIDIA driver on your system is too old|unsatisfied condition: (cuda|driver) ?>='
    cause: The host's driver is too old for the image's CUDA.
    advice: Update the driver (sparkfleet_driver_branch), or use an image with an older CUDA.
    counts: always
  - match: 'Error 803|unsupported display driver / cuda driver combination'
    cause: The CUDA driver library in the container does not match the host's driver.
    advice: >-
      If nvidia-smi fails on the host too, reboot. Otherwise the image's compatibility libraries hide the driver's: use
      a newer image, or set LD_LIBRARY_PATH in env to put the driver's first.
    counts: always
  - match: 'cudaErrorUnsupportedPtxVersion|PTX was compiled with an unsupported toolchain'
    cause: The image's CUDA is newer than the host's driver.
    advice: Use an image whose CUDA matches the driver, or update the driver.
  - match: '[Dd]river/library version mismatch'
    cause: The driver was updated while its old kernel module is still loaded.
    advice: Reboot the host.
  - match: 'Failed to initialize NVML: Unknown Error'
    cause: The container lost its GPU, usually to a systemd daemon-reload.
    advice: Restart the container, and give it the GPU by CDI (--device nvidia.com/gpu=all).
  - match: "couldn't communicate with the NVIDIA driver|nvml error: driver not loaded"
    cause: The NVIDIA driver is not loaded.
    advice: Run `sparkfleet doctor`, which says why.
  - match: 'unresolvable CDI devices|could not select device driver|invalid runtime name: nvidia|Failed to infer device type|No CUDA GPUs are available|Found no NVIDIA driver|(libcuda|libnvidia-ml)\.so(\.1)?: cannot open|there is no CDI spec'
    cause: The container sees no GPU.
    advice: Check gpus in the model's entry, and run `sparkfleet doctor` for the driver and the container toolkit.
  - match: 'no usable GPU found|failed to initialize CUDA: |total_vram="0 B"|no compatible GPUs were discovered|msg="no GPU detected|msg="inference compute" id=\w+ library=cpu'
    cause: The engine found no GPU, and so uses the CPU.
    advice: >-
      Unless that is meant, check that the image is a CUDA build and that gpus in the model's entry is right, and run
      `sparkfleet doctor` for the driver and the container toolkit.
    counts: always
  - match: 'Bfloat16 is only supported on GPUs'
    cause: This GPU is too old for bfloat16.
    advice: "Set dtype: half in args."
  - match: 'Min(imum)? capability: \d+\. Current capability'
    cause: This GPU is too old for the checkpoint's quantization.
    advice: Choose a checkpoint with another quantization.
  - match: 'type fp8e4nv not supported in this architecture'
    cause: This GPU has no FP8 arithmetic, which a kernel needs.
    advice: Remove kv-cache-dtype from args if it is fp8; otherwise choose a checkpoint that is not in FP8.
  - match: 'No valid attention backend found'
    cause: No attention backend supports this model with these settings on this GPU.
    advice: >-
      The line gives each backend's reason. If that is kv-cache-dtype or block-size, remove it from args; otherwise this
      image cannot run the model on this GPU.
  - match: 'illegal memory access'
    cause: A CUDA kernel crashed with an illegal memory access.
    advice: Go back to an older image, or turn off async-scheduling, speculative-config or flash attention.

  # The image
  - match: 'exec format error'
    cause: The image is for another processor architecture.
    advice: Choose an image that is built for this host; a Spark is arm64.
  - match: 'undefined symbol: |operator torchvision::nms does not exist'
    cause: The image's compiled parts do not match each other.
    advice: Use another image, and install no packages over those that it brings.
  - match: '(?P<library>lib[\w.+-]{1,60}\.so[\d.]*): cannot open shared object file'
    cause: "The engine needs {library}, which the image lacks or does not find."
    advice: Use an image whose parts are all built for one CUDA version. If env sets LD_LIBRARY_PATH, check that too.
  - match: 'Failed to import from vllm\._C'
    cause: vLLM could not load its compiled kernels.
    advice: Use another image, built for this GPU and its driver.
  - match: "unknown model architecture: 'clip'|CLIP cannot be used as main model"
    cause: The file that was given as the model is an image projector.
    advice: Name the language model's GGUF file as the model, and this one in mmproj.
  - match: 'Model architectures .{0,200} are not supported|does not recognize this architecture|unknown model architecture|unsupported model architecture|has no vLLM implementation|unknown pre-tokenizer type|unknown projector type|requires a newer version of Ollama'
    cause: The engine in this image does not know the model's architecture.
    advice: Use a newer image (`sparkfleet upgrade`). If the newest fails too, the engine does not support this model.
  - match: 'Tokenizer class TokenizersBackend does not exist'
    cause: The model's tokenizer was saved by Transformers 5, and the image has an older one.
    advice: Use a newer image (`sparkfleet upgrade`).
  - match: 'failed to resolve reference .{1,300}: not found|manifest unknown'
    cause: The registry has no such image. Nightly images are deleted after about two weeks.
    advice: Correct image, or pin a current one with `sparkfleet upgrade`.
  - match: 'Unknown quantization method: (?P<method>[\w-]+)'
    cause: "This vLLM does not know the quantization {method}."
    advice: Correct quantization in args if it is set there; otherwise use a newer image, or another checkpoint.

  # The weights
  - match: 'weights were not initialized from checkpoint: \{.(\w+\.)?(visual|vision_\w+|audio_tower)\.'
    cause: The checkpoint lacks weights of the model's image or audio encoder.
    advice: "To serve text alone, set language-model-only: true in args. Otherwise choose a checkpoint that has them."
  - match: 'There is no module or parameter named|Following weights were not initialized from checkpoint'
    cause: &misfit The image does not suit the checkpoint, whose weights are not those that the engine expects.
    advice: &newer Use a newer image (`sparkfleet upgrade`). If the newest fails too, choose another checkpoint of the model.
  - match: '^KeyError: .[\w.]*\.\w*(weight|bias|scale|zeros|g_idx)\w*.$'
    cause: *misfit
    advice: *newer
  - match: '^KeyError: .\w+\.[\w.]+.$'
    inside: 'in load_weights\b'
    cause: *misfit
    advice: *newer
  - match: "missing tensor|wrong number of tensors|tensor '[^']+' (not found|has wrong shape)|key not found in model|has wrong array length|(invalid|unknown) ggml type|has invalid (ggml )?type"
    cause: The GGUF file's contents are not what this build of the engine expects.
    advice: >-
      Use a newer image (`sparkfleet upgrade`). If the newest fails too, the file was made for another program or
      wrongly converted: choose another.
  - match: 'mismatch between text model .{0,40} and mmproj'
    cause: The projector belongs to another model.
    advice: Set mmproj to the file that was published with this model.
  - match: 'invalid magic|unexpectedly reached end of file|not within the file bounds|failed to read (magic|header|key-value pairs)|SafetensorError: Error while deserializing'
    cause: The weights are damaged or in another format.
    advice: Check that model names the right file, and that the file is whole.
  - match: 'Cannot find any model weights with'
    cause: The model's folder holds no weights in the format that the engine looks for.
    advice: Check that model names a whole checkpoint, and that load-format, if set, suits it. GGUF files are for llama.cpp.
  - match: 'Cannot access gated repo|GatedRepoError|trying to access a gated repo'
    cause: The model is gated.
    advice: Accept its licence on the hub, and set HF_TOKEN.
  - match: 'Invalid repository ID or local directory|Repo id must (be in the form|use alphanumeric)|is not a local folder and is not a valid model|RepositoryNotFoundError|does not appear to have a file named config\.json|No supported config format|pull model manifest: file does not exist'
    cause: The engine finds no model under this name or path.
    advice: Correct model. A folder has to be visible in the container and hold config.json; a private model needs HF_TOKEN.
  - match: 'outgoing traffic has been disabled|OfflineModeIsEnabled'
    cause: The engine wants files that were not downloaded, and servers run offline.
    advice: 'Remove the argument that names a second model, or set env: {{HF_HUB_OFFLINE: "0"}}.'
  - match: "LocalEntryNotFoundError|couldn't connect to 'https?://"
    cause: The engine wants files that were not downloaded, and cannot reach the hub.
    advice: >-
      Servers run offline: remove the argument that names a second model, or set env: {{HF_HUB_OFFLINE: "0"}} and let
      the host reach the hub.
  - match: 'error downloading or loading vocab file|openaipublic\.blob\.core'
    cause: The engine fetches a vocabulary from OpenAI when it starts, and could not.
    advice: >-
      Let the host reach openaipublic.blob.core.windows.net once, with TIKTOKEN_RS_CACHE_DIR in env set to a folder under
      /root/.cache. Or bring the vocabulary's files, list their folder in mounts, and set TIKTOKEN_ENCODINGS_BASE to it.

  # The link between hosts
  - match: 'NCCL WARN .{0,80}(ibv_|NET/|[Ss]ocket|Bootstrap|[Cc]onnect)'
    cause: NCCL could not connect the ranks.
    advice: &link >-
      Check the link between the hosts: its cable, addresses and firewall (`sparkfleet doctor`, and
      journalctl -u sparkfleet-link on each), and that the other rank runs.
    counts: as-last-resort
  - match: 'Gloo connectFullMesh failed|Unable to find (address|interface) for|client socket has timed out|waiting for clients\. \d+/\d+ clients joined'
    cause: The ranks could not reach each other.
    advice: *link

  # The host
  - match: 'server socket has failed to listen.{0,300}(EADDRINUSE|[Aa]ddress already in use)'
    cause: Another process holds the port on which the engine's ranks meet, which is not the one that it serves on.
    advice: Stop any leftover engine (`sparkfleet doctor` names it), and start servers one after another.
  - match: '(?i)address already in use|couldn.t bind HTTP server socket|port is already allocated|could not start: port \d+ is held'
    cause: Another process holds the port.
    advice: Stop that process (`sparkfleet doctor` names it), or set another port.
  - match: '[Nn]o space left on device'
    cause: The disk is full.
    advice: Make room; `sparkfleet prune` removes old images and weights.
  - match: 'PermissionError.{0,30}Permission denied|(mkdir|open) /\S+: permission denied|failed to open .{0,300}Permission denied'
    cause: The engine may not use a file or folder.
    advice: Correct the owner of the path in the line, or use an image that runs as root.
  # A file that belongs to the image or to a cache is not the user's to mend.
  - match: 'No such file or directory: ''(?!/(usr|opt|tmp|proc|sys|dev)/|\S*(\.cache|\.triton|-packages)/)(?=[^'']*[/.])(?P<path>[^'']+)'''
    cause: *no-file
    advice: *mount
  - match: '(chat template (string )?\(|failed to open |bind source path does not exist: )(?P<path>/[^\s):]+)(\) (looks like a file path|appears path-like)|: No such file|$)'
    cause: *no-file
    advice: *mount
  - match: '^sparkfleet: the memory guard stopped it'
    cause: The host was about to run out of memory, so the memory guard stopped the engine.
    advice: Lower its memory share (gpu-memory-utilization) or its context length.
  - match: '^sparkfleet: the watchdog ended it'
    cause: The engine stalled, so the watchdog ended it.
    advice: If a reply can really take so long, raise watchdog.stall_seconds. Otherwise go back to a release that did not stall.
  - match: '^sparkfleet: the engine did not answer within'
    cause: The engine was still starting when its time ran out.
    advice: If the log shows it still loading or compiling, raise timeouts.start.
  - match: '^sparkfleet: it could not start: (?P<obstacle>[^;]+)'
    cause: "The engine was not started: {obstacle}."
    advice: Run `sparkfleet doctor`, which names the fix.
  - match: '^sparkfleet: (?P<loss>the rank on \S+ (ended|started again)|\S+ has not answered over the link)'
    cause: "This rank only followed another: {loss}."
    advice: Read the other host's log with `sparkfleet logs`, and check the link with `sparkfleet doctor`.
  - match: '(exited with (status|code)|[Ee]xit code:?|Exited) \(?(137|-9)\b|status=(137\b|9/KILL)|signal: killed|^Killed$|: (line \d+: )? *\d+ Killed|Failed core proc\(s\): \{[^}]*: -9|Out of memory: Killed process|OOMKilled$'
    cause: The engine was killed from outside (signal 9, status 137), most often because the host ran out of memory.
    advice: >-
      Look for "Out of memory" in `journalctl -k` on the host. If it is there, lower the memory share
      (gpu-memory-utilization) or the context length; if not, a person or a program killed it.
  - match: 'timed out waiting for llama.(runner|server) to start'
    cause: Ollama stopped waiting for the model to load.
    advice: If the disk is slow or the model large, raise OLLAMA_LOAD_TIMEOUT in env.
  - match: 'NV_ERR_NO_MEMORY'
    cause: The driver ran out of unified memory.
    advice: Lower gpu-memory-utilization or max-model-len.
    counts: as-last-resort

  # Requests
  - match: 'default chat template is no longer allowed'
    cause: The model has no chat template.
    advice: Choose its instruction-tuned version, or set chat-template in args.
    counts: always
  - match: 'Error in extracting tool call from response'
    cause: The tool parser could not read the model's tool call.
    advice: Check tool-call-parser; Qwen3-Coder, 3.5 and 3.6 need qwen3_coder or qwen3_xml.
    counts: always
  - match: 'exceeds the available context size'
    cause: The request is longer than one slot's context.
    advice: Raise ctx-size, which is split among the slots, or lower parallel.
    counts: always
  - match: 'too large to process\. increase the physical batch size'
    cause: An input to embed or rerank is longer than one batch.
    advice: Raise ubatch-size and batch-size to the longest input's tokens.
    counts: always
  - match: 'truncating input prompt'
    cause: Ollama cut the prompt to its context length.
    advice: Set OLLAMA_CONTEXT_LENGTH.
    counts: always

# Warnings that are the root of a later error. Without that error they are no cause.
forewarnings:
  - warning: 'Failed to import from vllm\._\w*C'
    explains: "_OpNamespace' '_\\w*C\\w*' object has no attribute|name '\\w*ops' is not defined|Failed to infer device type"
  - warning: 'NCCL WARN'
    explains: 'NCCL error|nccl\w+Error|DistBackendError|collective operation timeout|did not answer within'
  - warning: 'CUDA initialization: '
    explains: 'No CUDA GPUs are available|Failed to infer device type'
  - warning: 'Error in extracting tool call from response'
    explains: 'JSONDecodeError'
