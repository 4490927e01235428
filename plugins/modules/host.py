"""The one entry point through which the kit's actions reach a host."""

from __future__ import annotations

import json
import os

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.contract.errors import HostError
from ..module_utils.host.calls import answer

DOCUMENTATION = """
module: host
short_description: Carry one call from sparkfleet's actions to a host
description: The kit's actions use it. For a call of your own, use M(sparkfleet.kit.call).
author: The sparkfleet maintainers
options:
  call: {description: The name of the call., type: str, required: true}
  request: {description: The request as JSON., type: str, required: true}
  secrets: {description: The request's secrets as JSON., type: str}
"""


def main() -> None:
    module = AnsibleModule(
        # Secrets travel as one string. As separate values, Ansible would blank a short one out of every result.
        argument_spec={"call": {"required": True}, "request": {"required": True}, "secrets": {"no_log": True}},
        supports_check_mode=True,
    )
    request = {**json.loads(module.params["request"]), "secrets": json.loads(module.params["secrets"] or "{}")}
    if os.geteuid() != 0:
        module.fail_json(msg="sparkfleet needs root here. Log in as a user with sudo, and leave ansible_become on.")
    try:
        module.exit_json(reply=json.dumps(answer(module.params["call"], request)))
    except (HostError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
