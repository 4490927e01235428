---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Runs HAProxy as each host's front door, and as the gateway on the hosts in the group gateways.
    options:
      sparkfleet_gateway_port:
        type: int
        description: Where clients connect.
      sparkfleet_gateway_keys:
        type: dict
        description: Each key's name, with its settings.
        no_log: true
      sparkfleet_issued_keys:
        type: dict
        description: More keys, which `sparkfleet key` writes.
        no_log: true
      sparkfleet_routes:
        type: dict
        description: Further names, each with models of which the first that is up answers.
      sparkfleet_gateway_origins:
        type: list
        description: Web pages that may call the gateway from a browser (CORS).
      sparkfleet_gateway_certificate:
        type: str
        description: 'The certificate chain for HTTPS: PEM text, or a file relative to the fleet folder.'
      sparkfleet_gateway_certificate_key:
        type: str
        description: Its private key, likewise, unless the chain holds it.
        no_log: true
      sparkfleet_open_to_lan:
        type: bool
        description: Offer this host's own models as a gateway would, with the same keys.
      sparkfleet_door_port:
        type: int
        description: Where gateways connect to this host.
      sparkfleet_address:
        type: str
        description: How other hosts and clients reach this one.
      sparkfleet_allow_dgx_haproxy:
        type: bool
        description: Consent to add Ubuntu's HAProxy package on DGX OS.
