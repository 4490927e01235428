---
# What `sparkfleet tune` tries, in this order. null is the engine's own default. A setting with `needs` is tried
# only where the entry has that flag.
vllm:
  - {flag: speculative-config.num_speculative_tokens, values: [1, 2, 3, 4], needs: speculative-config}
  - {flag: max-num-seqs, values: [8, 32]}
  - {flag: max-num-batched-tokens, values: [2048, 8192, 16384]}
  - {flag: enforce-eager, values: [null], needs: enforce-eager}
  - {flag: attention-backend, values: [null, flashinfer, triton_attn], needs_gpu: true}
  - {flag: moe-backend, values: [null, marlin], needs: moe-backend}
llamacpp:
  - {flag: ubatch-size, values: [null, 2048]}
  - {flag: batch-size, values: [null], needs: batch-size}
  - {flag: threads, values: [null], needs: threads}
  - {flag: spec-draft-n-max, values: [1, 2, 3, 4], needs: spec-type}
  # The slots split ctx-size, so that is changed with them.
  - {flag: parallel, values: [1, 4, 8], needs: parallel, scales: ctx-size}
  - {flag: flash-attn, values: ["on", "off"]}
atlas:
  - {flag: num-drafts, values: [1, 2, 3], needs: speculative}
  - {flag: max-batch-size, values: [null, 16]}
  - {flag: max-prefill-tokens, values: [null, 4096]}
