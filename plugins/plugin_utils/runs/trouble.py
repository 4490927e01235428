"""Says why a call to a host failed. SSH and sudo tell that only in words, and this module alone reads those."""

import re

from ...module_utils.contract.errors import HostError
from ...module_utils.contract.words import Word


class Trouble(Word):
    # Nothing answers, as when the host is switched off.
    SILENT = "silent"
    # It refuses our login, or has another host key.
    LOGIN = "login"
    NO_SUDO_PASSWORD = "no sudo password"
    WRONG_SUDO_PASSWORD = "wrong sudo password"
    # Ansible saw no sign of sudo. A host that has just frozen looks the same.
    NO_SUDO_PROMPT = "no sudo prompt"
    SUDO_RS = "sudo-rs"
    OTHER = "other"


_SIGNS = {
    Trouble.NO_SUDO_PROMPT: r"waiting for privilege escalation prompt",
    Trouble.WRONG_SUDO_PASSWORD: r"Incorrect sudo password",
    Trouble.NO_SUDO_PASSWORD: r"Missing sudo password|sudo(-rs)?: (a password|interactive authentication) is required",
}
_LOGIN_SIGNS = r"Permission denied|Host key|authenticat|incorrect (username/)?password"
_ADVICE = {
    Trouble.NO_SUDO_PASSWORD: "sudo wants its password there. Add -K to give the sudo password.",
    Trouble.WRONG_SUDO_PASSWORD: "sudo refused the password there. Give the right one with -K.",
    Trouble.SUDO_RS: (
        "its sudo is sudo-rs, whose password prompt this ansible-core does not know. Use ansible-core 2.21.6 or later, "
        "or give the host `ansible_become_exe: sudo.ws`, which is Ubuntu's name for the original sudo."
    ),
}
# The troubles that a host which is switched off can give.
OFF = (Trouble.SILENT, Trouble.NO_SUDO_PROMPT)
# Those that another try may mend: a host that is booting refuses logins too.
OF_CONNECTION = (*OFF, Trouble.LOGIN)


def classify(text: str, of_connection: bool) -> Trouble:
    """Tell the trouble from Ansible's message, which is `of_connection` if it could not run anything on the host."""
    for trouble, signs in _SIGNS.items():
        if re.search(signs, text):
            return trouble
    if not of_connection:
        return Trouble.OTHER
    return Trouble.LOGIN if re.search(_LOGIN_SIGNS, text) else Trouble.SILENT


def is_sudo_rs(version: str) -> bool:
    """Read the output of `sudo --version`."""
    return "sudo-rs" in version


def _explain(trouble: Trouble, text: str) -> str:
    """Word a trouble for the user, with the fix where there is one."""
    if trouble in _ADVICE:
        return _ADVICE[trouble]
    if trouble == Trouble.OTHER:
        return text
    return f"it cannot be reached: {' '.join(text.split()).rstrip('.:')}."


class CallFailed(HostError):
    """A call that did not reach its host, or that the host refused. Its text is for the user."""

    def __init__(self, trouble: Trouble, text: str = "", aftermath: str = "") -> None:
        super().__init__(f"{_explain(trouble, text)} {aftermath}".strip())
        self.trouble, self.text = trouble, text
