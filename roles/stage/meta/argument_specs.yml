---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Pulls images, has them read the arguments, and fetches weights. Stops nothing.
    options:
      sparkfleet_ollama_registry:
        type: str
        description: Ollama's library.
      sparkfleet_data_dir:
        type: str
        description: Where weights and compile caches are kept.
      sparkfleet_hf_token:
        type: str
        description: For gated models. By default the controller's `HF_TOKEN`.
        no_log: true
      sparkfleet_hf_endpoint:
        type: str
        description: The hub. By default the controller's `HF_ENDPOINT`, or Hugging Face.
      sparkfleet_hf_caches:
        type: list
        description: Hub caches on the host to reuse, besides those in home folders.
      sparkfleet_stall_seconds:
        type: float
        description: Time with no progress after which a download is tried again.
      sparkfleet_registries:
        type: dict
        description: Settings for each registry, such as `docker.io`.
        no_log: true
      sparkfleet_bundle:
        type: str
        description: A folder on the host that `sparkfleet bundle` wrote.
