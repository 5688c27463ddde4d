"""Passwords, stored as Argon2id hashes."""

import os
import unicodedata
from functools import cache

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from driftmend.errors import InvalidInput

SHORTEST = 12
LONGEST = 1000


def hash_password(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InvalidInput(f"A password needs {SHORTEST} to {LONGEST:,} characters.", field="password")
    hasher = Argon2id(salt=os.urandom(16), length=32, iterations=2, lanes=1, memory_cost=19 * 1024)
    return hasher.derive_phc_encoded(_as_bytes(password))


def is_right(password: str, stored: str | None) -> bool:
    """Takes as long with no stored hash, so that the time does not tell which users exist."""
    try:
        Argon2id.verify_phc_encoded(_as_bytes(password[: LONGEST + 1]), stored or _decoy())
    except InvalidKey:
        return False
    return stored is not None


@cache
def _decoy() -> str:
    return hash_password(os.urandom(16).hex())


def _as_bytes(password: str) -> bytes:
    # Keyboards differ in how they spell an accented letter.
    return unicodedata.normalize("NFKC", password).encode(errors="surrogatepass")
