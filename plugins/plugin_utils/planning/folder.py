"""Where a fleet keeps its lock file, recipes and templates."""

import os
from pathlib import Path


def fleet_folder(sources: list[str], host_files: list[str]) -> Path:
    """Find the fleet folder, the same whether -i names the inventory's file or its folder.

    A folder called inventory is not the fleet's. Of several sources, the first that lists a host counts.
    `host_files` are the files that do.
    """
    for source in (Path(os.path.abspath(each)) for each in sources):
        if any(Path(os.path.abspath(file)).is_relative_to(source) for file in host_files):
            folder = source if source.is_dir() else source.parent
            return folder.parent if folder.name == "inventory" else folder
    return Path.cwd()
