---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Sets up the cable between hosts that share a model, fences its ports, and checks it.
    options:
      sparkfleet_link:
        type: dict
        description: The cable between hosts that share a model.
