"""Encryption of what the state must keep but not reveal: credentials, and rows of users' tables."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from driftmend.errors import DriftmendError, InvalidInput

# What turns stored JSON into values.
Reader = Callable[[bytes], Any]

_NONCE_BYTES = 12
_SHORTEST_KEY = 16


class Vault:
    """The key is DRIFTMEND_SECRET_KEY, or else a file made together with the state."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file
        self.expected_fingerprint: str | None = None

    def seal(self, value: Any) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, zlib.compress(json.dumps(value).encode(), 1), None)

    def unseal(self, sealed: bytes, read: Reader = json.loads) -> Any:
        try:
            packed = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except InvalidTag:
            raise DriftmendError("A stored secret is damaged.", "Restore the state from a backup.") from None
        return read(zlib.decompress(packed))

    def fingerprint(self) -> str:
        return hashlib.sha256(b"fingerprint" + self._key).hexdigest()

    def check_key(self) -> None:
        if self.fingerprint() != self.expected_fingerprint:
            raise self._wrong_key()

    @cached_property
    def _cipher(self) -> AESGCM:
        # Refusing a wrong key before it seals anything keeps the state readable under one key.
        self.check_key()
        return AESGCM(self._key)

    @cached_property
    def _key(self) -> bytes:
        text = os.environ.get("DRIFTMEND_SECRET_KEY")
        if not text:
            if not self._key_file.exists():
                if self.expected_fingerprint:
                    raise self._wrong_key()
                self._write_key_file()
            text = self._key_file.read_text()
        if len(text.strip()) < _SHORTEST_KEY:
            raise InvalidInput(
                f"The secret key is shorter than {_SHORTEST_KEY} characters.",
                "Make one with `openssl rand -hex 32` and put it in DRIFTMEND_SECRET_KEY.",
            )
        return hashlib.sha256(text.strip().encode()).digest()

    def _write_key_file(self) -> None:
        draft = self._key_file.with_suffix(".new")
        draft.touch(mode=0o600)
        with draft.open("w") as file:
            print(os.urandom(32).hex(), file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self._key_file)

    def _wrong_key(self) -> DriftmendError:
        return DriftmendError(
            "This process does not have the key that the state's secrets are encrypted with.",
            "Every machine needs the key of the one that created the state."
            f" Set DRIFTMEND_SECRET_KEY to it, or copy that machine's secret.key to {self._key_file}.",
        )
