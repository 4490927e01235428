---
# Settings that are known to go wrong. A rule applies when all of `when` holds, and warns unless its level is error.
# fit/traps.py lists what `when` can ask of, and <name> in a message stands for that value.
# An image with no known version counts as new: `not_before` holds of it, and `before` does not.

# The engine's version, from an image's name. A mirror may stand before it.
versions:
  - {engine: vllm, image: '(?:^|/)vllm-(?:openai|release-repo)[\w-]*:v?(\d+\.\d+\.\d+)'}
  - {engine: vllm, image: 'vllm/vllm-openai:cu130-nightly', version: 0.19.2}
  - {engine: vllm, image: 'nvidia/vllm:25\.12', version: 0.11.1}
  - {engine: vllm, image: 'nvidia/vllm:26\.05', version: 0.20.1}
  - {engine: llamacpp, image: '/llama\.cpp:(?:.*-)?(b\d+)$'}
  - {engine: sglang, image: 'lmsysorg/sglang:v(\d+\.\d+\.\d+)'}
  - {engine: ollama, image: 'ollama/ollama:(\d+\.\d+\.\d+)'}

# Models by a pattern in their name: the oldest vLLM that knows them, and vLLM's parsers for their tool calls, the
# usual one first. From models/ in https://github.com/vllm-project/recipes, the lowest of each family.
families:
  Qwen3: {model: 'qwen3-\d+(\.\d+)?b', vllm: 0.8.5, parsers: [hermes, qwen3_json]}
  Qwen3-Coder: {model: 'qwen3-coder', vllm: 0.10.0, parsers: [qwen3_coder, qwen3_xml]}
  Qwen3.5 and later: {model: 'qwen3\.[5-9]', vllm: 0.17.0, parsers: [qwen3_coder, qwen3_xml]}
  gpt-oss: {model: gpt-oss, vllm: 0.10.0, parsers: [openai]}
  Gemma 4: {model: 'gemma-?4\b', vllm: 0.19.1, parsers: [gemma4]}
  GLM-4.5 and 4.6: {model: 'glm-?4\.[56]', parsers: [glm45, glm47]}
  GLM-4.7 and later: {model: 'glm-?(4\.[7-9]|5\b)', parsers: [glm47, glm45]}
  DeepSeek V4: {model: 'deepseek-v4(?![.\d])', vllm: 0.20.0, parsers: [deepseek_v4]}
  MiniMax M2: {model: 'minimax-m2', vllm: 0.11.0, parsers: [minimax_m2]}
  Nemotron 3: {model: 'nemotron-3(\.\d)?-(nano|super|ultra|lightning)', vllm: 0.11.2, parsers: [qwen3_coder, qwen3_xml]}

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

  - id: heads
    level: error
    when: {undivided: {given: true}}
    message: >-
      the model's <undivided> cannot be divided among <tensor_ranks> GPUs. Divide its layers instead, with
      args.pipeline-parallel-size and a tensor-parallel-size of 1, or use another number of nodes.
    source: https://docs.vllm.ai/en/latest/serving/parallelism_scaling.html

  - id: sglang-share
    when: {engine: sglang, hardware: dgx-spark, args.mem-fraction-static: {above: 0.59}}
    message: >-
      args.mem-fraction-static is <args.mem-fraction-static>, and SGLang has exhausted or frozen Sparks from 0.6, as it
      takes more beside that share. Lower it to 0.5, and set args.disable-flashinfer-autotune: true.
    source: https://github.com/sgl-project/sglang/issues/35860
  - id: sglang-graph-batch
    when: {engine: sglang, args.cuda-graph-max-bs: {given: true}, version: {not_before: 1.0.0}}
    message: SGLang has split args.cuda-graph-max-bs in two. Use cuda-graph-max-bs-decode.
    source: https://github.com/sgl-project/sglang/tree/main/python/sglang/srt/arg_groups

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
      args.speculative-config.method: {matches: mtp$}
      args.enable-prefix-caching: true
      version: {before: 0.26.0}
    message: >-
      MTP with prefix caching corrupts tool calls on vLLM <version>. Use 0.26.0 or later, or set
      args.speculative-config to null.
    source: https://github.com/NVIDIA/dgx-spark-playbooks/issues/89
  - id: mtp-marlin
    when:
      engine: vllm
      args.moe-backend: {matches: ^marlin$}
      args.speculative-config.method: {matches: mtp$}
      args.speculative-config.moe_backend: {given: false}
      # An FP8 checkpoint's draft is quantized too.
      model: {lacks: '^(?!.*(fp4|int4|awq|gptq|w4a)).*fp8'}
      dense: {is_not: true}
      version: {before: 0.33.0}
    message: >-
      vLLM <version> applies moe-backend marlin to the MTP draft too, and stops after loading the weights if that is
      not quantized. Set args.speculative-config.moe_backend to triton, or use 0.33.0 or later.
    source: https://github.com/vllm-project/vllm/issues/56832
  - id: v-cache
    level: error
    when:
      engine: llamacpp
      args.cache-type-v: {lacks: '^(b?f16|f32)$'}
      args.flash-attn: {matches: '^(false|off|disabled|0)$'}
    message: >-
      llama.cpp cannot start with a quantized V cache while flash attention is off. Remove args.flash-attn or
      args.cache-type-v.
    source: https://github.com/ggml-org/llama.cpp/blob/master/src/llama-context.cpp

  - id: tool-parser
    when:
      engine: vllm
      parser_suits: false
      # hf reads the format from the model's own files, and a plugin can bring any name.
      args.tool-call-parser: {given: true, is_not: hf}
      args.tool-parser-plugin: {given: false}
    message: >-
      <args.tool-call-parser> does not read the tool calls of <family>. Set args.tool-call-parser to <family_parser>.
    source: &recipes https://github.com/vllm-project/recipes
  - id: tool-parser
    when: {engine: vllm, family: GLM-4.7 and later, args.tool-call-parser: glm45, version: {before: 0.24.0}}
    message: Before vLLM 0.24, glm45 does not read the tool calls of <family>. Set args.tool-call-parser to glm47.
    source: *recipes

  - id: nightly-commit
    when: {image: {matches: '^vllm/vllm-openai[\w-]*:(.*-)?nightly-(.*-)?[0-9a-f]{7,40}(-|$)'}}
    message: >-
      <image> will be deleted from the registry after about two weeks, as only 14 nightlies are kept. A new host could
      then get it only from the fleet's cache. Use a release's tag, or nightly, which the lock file pins and
      `sparkfleet upgrade` moves.
    source: https://github.com/vllm-project/recipes/pull/241
  - id: dead-tag
    when: {image: {matches: '^vllm/vllm-openai:(cu130-nightly|latest-cu130)'}}
    message: The tag of <image> has stopped moving. Set image to vllm/vllm-openai:nightly, which is CUDA 13.
    source: https://github.com/vllm-project/vllm/issues/42738
  - id: old-engine
    when: {too_old: true}
    message: <image> holds version <version>, and <model> needs <min_version>. Choose a newer image.
    source: the min_version of its recipes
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
    when: {engine: vllm, args.swap-space: {given: true}, version: {not_before: 0.18.0}}
    message: vLLM 0.18 removed --swap-space. Remove args.swap-space.
    source: &flags https://docs.vllm.ai/en/latest/cli/serve.html
  - id: removed-flag
    when: {engine: vllm, args.enable-reasoning: {given: true}, version: {not_before: 0.10.0}}
    message: vLLM 0.10 removed --enable-reasoning. Remove args.enable-reasoning; reasoning-parser is enough.
    source: https://github.com/vllm-project/vllm/issues/18538
  - id: removed-flag
    when: {engine: vllm, args.task: {given: true}, version: {not_before: 0.13.0}}
    message: vLLM 0.13 removed --task. Replace args.task with args.runner.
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
    source: docs/reference/models.md
