"""Has Python's own loader import the kit's libraries, also within Ansible.

Ansible's loader for collections keeps no bytecode, so each run would compile some 150 files again.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader

_PLUGINS = __name__.removesuffix("plugin_utils.bytecode")
_LIBRARIES = (f"{_PLUGINS}plugin_utils.", f"{_PLUGINS}module_utils.")


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        if not (path and name.startswith(_LIBRARIES)):
            return None
        return FileFinder(next(iter(path)), (SourceFileLoader, [".py"])).find_spec(name)


def use() -> None:
    sys.meta_path.insert(0, _Finder)
