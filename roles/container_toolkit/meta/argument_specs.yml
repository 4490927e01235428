---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Sets up Docker and NVIDIA's container toolkit, and proves that a container sees the GPU.
    options:
      sparkfleet_allow_dgx_packages:
        type: bool
        description: Consent to install or update packages on DGX OS.
      sparkfleet_toolkit_repository:
        type: str
        description: The root of the toolkit's repository.
      sparkfleet_toolkit_key:
        type: str
        description: Its signing key. By default the one in the repository.
