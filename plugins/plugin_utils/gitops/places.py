"""The controller's account and files."""

from pathlib import Path

from ...module_utils.contract import services

USER, HOME = services.GITOPS_USER, Path(services.GITOPS_HOME)
KEY = HOME / ".ssh/id_ed25519"
VENV = Path("/opt/sparkfleet")
SETTINGS, WEBHOOK, VAULT_PASSWORD = (HOME / name for name in ("settings.json", "webhook", "vault-password"))
SIGNERS, PGP_KEYS = HOME / "allowed-signers", HOME / "signers.asc"
TIMERS, UNIT_FILES = services.GITOPS_TIMERS, services.GITOPS_UNIT_FILES
