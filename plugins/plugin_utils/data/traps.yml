---
# Settings that are known to go wrong. A rule applies when all of `when` holds, and warns unless its level is error.
# fit/traps.py lists what `when` can ask of, and <name> in a message stands for that value.

# The engine's version, from an image's name.
versions:
  - {engine: vllm, image: '^vllm/vllm-openai[\w-]*:v(\d+\.\d+\.\d+)'}
  - {engine: vllm, image: '^vllm/vllm-openai:cu130-nightly', version: 0.19.2}
  - {engine: vllm, image: '^nvcr\.io/nvidia/vllm:26\.05', version: 0.20.1}
  - {engine: llamacpp, image: '^ghcr\.io/ggml-org/llama\.cpp:.*-(b\d+)$'}
  - {engine: ollama, image: '^ollama/ollama:(\d+\.\d+\.\d+)'}

rules:
  - id: memory-share
    when: {hardware: dgx-spark, args.gpu-memory-utilization: {above: 0.8}}
    message: >-
      args.gpu-memory-utilization is <args.gpu-memory-utilization>, and shares that high have frozen Sparks, whose
      system needs the same memory. Lower it to 0.8 or less.
    source: https://github.com/eugr/spark-vllm-docker/issues/257
  - id: memory-share
    when:
      hardware: dgx-spark
      model: {matches: gemma-4-26b, lacks: 'fp4|fp8|awq|int4'}
      args.gpu-memory-utilization: {above: 0.69}
    message: This model in BF16 has frozen Sparks at a gpu-memory-utilization of 0.7. Use the recipe gemma-4-26b-a4b.
    source: https://github.com/vllm-project/vllm/issues/46307
  - id: fastsafetensors
    when: {hardware: dgx-spark, model: {matches: gemma-4}, args.load-format: fastsafetensors}
    message: The loader fastsafetensors has crashed Sparks with Gemma 4. Remove args.load-format.
    source: https://github.com/eugr/spark-vllm-docker/issues/205

  - id: gpu-count
    level: error
    when: {gpus_lacking: {above: 0}}
    message: >-
      args.tensor-parallel-size, with any pipeline and data parallelism, needs <gpus_needed> GPUs here, and the host has
      <gpus>. Lower it, or set nodes to share the model between hosts.
    source: https://docs.vllm.ai/en/latest/serving/parallelism_scaling.html
  - id: gpu-count
    when: {gpus_needed: {above: 1}, gpus: {given: false}}
    message: >-
      args.tensor-parallel-size, with any pipeline and data parallelism, needs <gpus_needed> GPUs here. Lower it, or
      list the host's cards in gpus.
    source: https://docs.vllm.ai/en/latest/serving/parallelism_scaling.html

  - id: mtp-slots
    when: {engine: llamacpp, args.spec-type: {matches: mtp}, args.parallel: {is_not: 1}}
    message: "llama.cpp's MTP is reported to need a single slot. Set args.parallel: 1, or remove args.spec-type."
    source: &unsloth https://huggingface.co/unsloth/Qwen3.6-35B-A3B-MTP-GGUF
  - id: mtp-projector
    when: {engine: llamacpp, args.spec-type: {matches: mtp}, args.mmproj: {given: true, is_not: false}}
    message: llama.cpp's MTP is reported not to work with a projector. Remove args.mmproj or args.spec-type.
    source: *unsloth
  - id: mtp-prefix-cache
    when:
      engine: vllm
      model: {matches: 'qwen3(\.[5-9]|-next)'}
      args.speculative-config: {matches: '"method":"\w*mtp"'}
      args.enable-prefix-caching: true
      version: {before: 0.26.0}
    message: >-
      MTP with prefix caching corrupts tool calls on vLLM <version>. Use 0.26.0 or later, or set
      args.speculative-config to null.
    source: https://github.com/NVIDIA/dgx-spark-playbooks/issues/89

  - id: tool-parser
    when: {model: {matches: 'qwen3(\.[5-9]|-coder)'}, args.tool-call-parser: {lacks: '^qwen3_'}, engine: vllm}
    message: This model writes tool calls as XML, which <args.tool-call-parser> misses. Set args.tool-call-parser to qwen3_coder.
    source: https://github.com/vllm-project/vllm/issues/26561
  - id: tool-parser
    when: {model: {matches: 'qwen3-\d+(\.\d+)?b'}, args.tool-call-parser: {lacks: '^hermes$'}, engine: vllm}
    message: This model writes tool calls as JSON, which <args.tool-call-parser> misses. Set args.tool-call-parser to hermes.
    source: &recipes https://github.com/vllm-project/recipes
  - id: tool-parser
    when: {model: {matches: gpt-oss}, args.tool-call-parser: {lacks: '^openai$'}, engine: vllm}
    message: <args.tool-call-parser> does not read this model's tool calls. Set args.tool-call-parser to openai.
    source: *recipes
  - id: tool-parser
    when: {model: {matches: gemma-4}, args.tool-call-parser: {lacks: '^gemma4$'}, engine: vllm}
    message: <args.tool-call-parser> does not read this model's tool calls. Set args.tool-call-parser to gemma4.
    source: *recipes
  - id: tool-parser
    when: {model: {matches: 'glm-4\.5'}, args.tool-call-parser: {lacks: '^glm4'}, engine: vllm}
    message: <args.tool-call-parser> does not read this model's tool calls. Set args.tool-call-parser to glm45.
    source: *recipes

  - id: dead-tag
    when: {image: {matches: '^vllm/vllm-openai:(cu130-nightly|latest-cu130)'}}
    message: The tag of <image> has stopped moving. Set image to vllm/vllm-openai:nightly, which is CUDA 13.
    source: https://github.com/vllm-project/vllm/issues/42738
  - id: old-engine
    when: {too_old: true}
    message: <image> holds version <version>, and the recipe needs <min_version>. Choose a newer image.
    source: the recipe's min_version
  - id: architecture
    level: error
    when: {architecture: arm64, image: {matches: '^vllm/vllm-openai:.*x86_64'}}
    message: The image <image> is for x86_64, and a Spark is arm64. Take the suffix off its tag.
    source: &tags https://github.com/vllm-project/vllm/blob/main/.buildkite/scripts/push-nightly-builds.sh
  - id: architecture
    level: error
    when: {architecture: amd64, image: {matches: '^vllm/vllm-openai:.*aarch64'}}
    message: The image <image> is for aarch64, and this host is taken to be x86_64. Take the suffix off its tag.
    source: *tags
  - id: architecture
    level: error
    when: {hardware: {lacks: dgx-spark}, image: {matches: '^avarok/atlas-gb10'}}
    message: The image <image> is built for a Spark alone. Choose another engine for this host.
    source: https://github.com/Avarok-Cybersecurity/atlas

  # Warnings, because a pinned image may be old enough. Its own parser decides, before the weights are fetched.
  - id: removed-flag
    when: {engine: vllm, args.disable-log-requests: {given: true}, version: {not_before: 0.17.0}}
    message: vLLM 0.17 removed --disable-log-requests. Remove args.disable-log-requests.
    source: https://github.com/jdaln/dgx-spark-inference-stack/pull/13
  - id: removed-flag
    when: {engine: vllm, args.swap-space: {given: true}, version: {not_before: 0.19.0}}
    message: vLLM 0.19 has no --swap-space. Remove args.swap-space.
    source: &flags https://docs.vllm.ai/en/latest/cli/serve.html
  - id: removed-flag
    when: {engine: vllm, args.enable-reasoning: {given: true}}
    message: vLLM removed --enable-reasoning. Remove args.enable-reasoning; reasoning-parser is enough.
    source: https://github.com/vllm-project/vllm/issues/18538
  - id: removed-flag
    when: {engine: vllm, args.task: {given: true}}
    message: vLLM retired --task. Replace args.task with args.runner.
    source: *flags
  - id: removed-flag
    when: {engine: llamacpp, args.mmap: {given: true}, version: {not_before: b10884}}
    message: "llama.cpp removed --mmap and --no-mmap. Remove it from args; load-mode: none stands for --no-mmap."
    source: &mmap https://github.com/ggml-org/llama.cpp/pull/28334
  - id: removed-flag
    when: {engine: llamacpp, args.mlock: {given: true}, version: {not_before: b10884}}
    message: llama.cpp removed --mlock. Replace args.mlock with args.load-mode.
    source: *mmap

  - id: external-name
    when: {engine: external, renamed: true}
    message: >-
      Requests reach an external server unchanged, so it has to know the model as <name>, not as <model>. Rename the
      entry, or the model there.
    source: docs/models.md
