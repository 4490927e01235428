"""Reads GRUB's menu, and has it try a kernel once while the running one stays its default."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from ...contract.errors import HostError
from ..base import system

MENU = Path("/boot/grub/grub.cfg")
ENVIRONMENT = "/boot/grub/grubenv"
# The last file to be read wins, and DGX OS has files of its own there.
PIN = Path("/etc/default/grub.d/zz-sparkfleet.cfg")
_ID_OPTIONS = ("$menuentry_id_option", "--id")


@dataclass(frozen=True)
class Item:
    """A menu entry or a submenu. GRUB takes any of these three as its name."""

    number: int
    title: str
    id: str


@dataclass
class Entry:
    # Its submenus, and then itself.
    path: list[Item]
    # Empty if it starts no Linux kernel.
    kernel: str = ""

    @property
    def name(self) -> str:
        return ">".join(item.id or item.title for item in self.path)

    def is_called(self, name: str) -> bool:
        parts = name.split(">")
        if len(parts) != len(self.path):
            return False
        pairs = zip(parts, self.path, strict=True)
        return all(part in (str(item.number), item.title, item.id) for part, item in pairs)


def _item(line: str, number: int) -> Item:
    words = shlex.split(line)
    ids = [words[place + 1] for place, word in enumerate(words[:-1]) if word in _ID_OPTIONS]
    return Item(number, words[1], ids[0] if ids else "")


def parse(text: str) -> list[Entry]:
    """List the entries of a grub.cfg as grub-mkconfig writes it: a block's braces end their lines."""
    entries: list[Entry] = []
    # The open blocks, with None for a function; and how many items each open menu has so far.
    blocks: list[Item | None] = []
    counts = [0]
    for line in map(str.strip, text.splitlines()):
        if re.match(r"(menuentry|submenu)\s.*\{$", line):
            blocks.append(_item(line, counts[-1]))
            counts[-1] += 1
            counts.append(0)
            if line.startswith("menuentry"):
                entries.append(Entry([item for item in blocks if item]))
        elif re.match(r"function\s.*\{$", line):
            blocks.append(None)
        elif line == "}" and blocks:
            if blocks.pop():
                counts.pop()
        elif entries and (found := re.match(r"linux(?:efi|16)?\s+\S*/vmlinu[xz]-(\S+)", line)):
            entries[-1].kernel = found[1].removesuffix(".efi.signed")
    return entries


def default_name(text: str, saved_entry: str) -> str:
    """Return the name of the entry that a grub.cfg starts when none is chosen for one boot."""
    names = re.findall(r'^\s*set default="(.*)"$', text, re.MULTILINE)
    name = next((each for each in reversed(names) if each != "${next_entry}"), "0")
    return (saved_entry or "0") if name == "${saved_entry}" else name


@dataclass
class Menu:
    entries: list[Entry]
    default: Entry

    @property
    def newest(self) -> Entry:
        return self.entries[0]

    def entry_of(self, kernel: str) -> Entry | None:
        """Find the entry that starts this kernel, and will still do so once a newer one is installed."""
        return next((each for each in self.entries if f"gnulinux-{kernel}-advanced-" in each.path[-1].id), None)


def read() -> Menu | None:
    """Return the host's menu, or None if GRUB does not start its kernels."""
    text = system.read(MENU)
    entries = parse(text)
    if not any(each.kernel for each in entries):
        return None
    saved = re.findall(r"^saved_entry=(.*)$", system.read(ENVIRONMENT), re.MULTILINE)
    name = default_name(text, saved[0] if saved else "")
    # GRUB too takes the first entry for a name that it does not find.
    return Menu(entries, next((each for each in entries if each.is_called(name)), entries[0]))


def _write_menu() -> None:
    system.run("update-grub", timeout=600)


def is_pinned() -> bool:
    return PIN.exists()


def pin(entry: Entry) -> None:
    """Make an entry the default, whichever kernels are installed later."""
    lines = [
        "# Written by sparkfleet until a newer kernel passes its checks. To end that, remove it and run update-grub.",
        f"GRUB_DEFAULT={shlex.quote(entry.name)}",
        # A kernel that panics then comes back to this entry by itself.
        'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX panic=10"',
    ]
    system.write(PIN, "\n".join(lines) + "\n", 0o644)
    _write_menu()
    if not (menu := read()) or menu.default.name != entry.name:
        unpin()
        raise HostError(f"another file in {PIN.parent} overrules {PIN.name}, so GRUB cannot keep the running kernel")


def unpin() -> None:
    if is_pinned():
        PIN.unlink()
        _write_menu()


def boot_once(entry: Entry) -> None:
    system.run("grub-reboot", entry.name)


def forget_once() -> None:
    """Clear the choice for one boot, which GRUB cannot do by itself on LVM or RAID."""
    system.run("grub-editenv", ENVIRONMENT, "unset", "next_entry")
