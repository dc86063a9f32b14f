"""Encrypts secrets with a key that is never in the database."""

import base64
import hashlib
import secrets
from pathlib import Path
from typing import Self

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from crawlplatform.errors import InvalidError
from scheduler.config import MIN_KEY_LENGTH, Config
from scheduler.files import KEY_FILE, make_private_folder, write_private


class Vault:
    def __init__(self, key: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))
        self.fingerprint = hashlib.sha256(f"fingerprint {key}".encode()).hexdigest()[:8]

    @classmethod
    def open(cls, config: Config, folder: Path) -> Self:
        """Use CRAWL_SECRET_KEY, or else the key file in the folder, which is created if missing."""
        if config.secret_key:
            return cls(config.secret_key.strip())
        path = make_private_folder(folder) / KEY_FILE
        with FileLock(f"{path}.lock"):
            if not path.exists():
                write_private(path, secrets.token_hex(32) + "\n")
        if len(key := path.read_text(errors="replace").strip()) < MIN_KEY_LENGTH:
            raise InvalidError(f"{path} holds no key; put it back from a backup, or delete it")
        return cls(key)

    def encrypt(self, value: str) -> str:
        return self._fernet.encrypt(value.encode()).decode()

    def decrypt(self, ciphertext: str) -> str | None:
        """Return None if the value was encrypted with another key."""
        try:
            return self._fernet.decrypt(ciphertext).decode()
        except InvalidToken:
            return None
