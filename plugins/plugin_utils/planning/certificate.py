"""The user's certificate for a gateway."""

import functools
import os
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from ..findings import BadInput
from ..reading import read_text
from .schema import Settings


def _pem(variable: str, given: str, folder: Path) -> bytes:
    if "-----BEGIN" in given:
        return given.encode()
    try:
        text = read_text(folder / os.path.expanduser(given))
    except (BadInput, ValueError):
        # Not quoted: it may be a key that was pasted badly.
        raise BadInput(f"{variable} is neither PEM text nor a readable file in {folder}. Correct it.") from None
    if text.startswith("$ANSIBLE_VAULT"):
        raise BadInput(f"{variable} names a file in Ansible Vault. Give it as \"{{{{ lookup('file', 'PATH') }}}}\".")
    return text.encode()


@functools.lru_cache(maxsize=8)
def _load(chain_given: str, key_given: str | None, folder: Path) -> tuple[x509.Certificate, str]:
    name = "sparkfleet_gateway_certificate"
    text = _pem(name, chain_given, folder)
    key_text = _pem(f"{name}_key", key_given, folder) if key_given else text
    try:
        chain = x509.load_pem_x509_certificates(text)
    except ValueError:
        raise BadInput(f"{name} holds no certificate. Give the chain in PEM, the server's own first.") from None
    try:
        key = serialization.load_pem_private_key(key_text, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise BadInput(f"{name}_key must be the certificate's private key, in PEM with no passphrase.") from None
    if key.public_key() != chain[0].public_key():
        raise BadInput(f"{name}_key does not belong to the first certificate in {name}. Correct one of them.")
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    parts = [each.public_bytes(pem) for each in chain]
    return chain[0], b"".join([*parts, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)]).decode()


def load(settings: Settings, folder: Path) -> tuple[x509.Certificate, str]:
    """Return the server's certificate, and the chain with its key as HAProxy wants them."""
    return _load(settings.gateway_certificate or "", settings.gateway_certificate_key, folder)


def first_name(certificate: x509.Certificate) -> str:
    """Return a name of the certificate that clients can put in a URL, if it has one."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return ""
    return next((name for name in names.get_values_for_type(x509.DNSName) if "*" not in name), "")
