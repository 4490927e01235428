"""Code that runs on the controller."""

import gc
from importlib.util import find_spec
from pathlib import Path

from . import bytecode

bytecode.use()
# Or Python would search all of Ansible for garbage, again and again, while it imports the kit.
gc.freeze()

_REQUIREMENTS = Path(__file__).parents[2] / "meta/requirements.txt"

# ansible-galaxy installs no Python library, and Ansible takes a failed import for a bug of its own.
if _absent := [name for name in ("certifi", "huggingface_hub", "pydantic", "rich") if not find_spec(name)]:
    import shlex
    import sys

    from ansible.errors import AnsibleError

    raise AnsibleError(
        f"sparkfleet.kit needs Python libraries beside Ansible, and lacks {', '.join(_absent)}. "
        f"Run: {shlex.join([sys.executable, '-m', 'pip', 'install', '-r', str(_REQUIREMENTS)])}"
    )
