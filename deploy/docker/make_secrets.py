"""Writes the passwords and tokens that compose.yaml needs to the .env beside it.

Existing values are kept, since the database and the stored secrets depend on them.
"""

import secrets
from pathlib import Path

NAMES = (
    "POSTGRES_PASSWORD",
    "REDIS_PASSWORD",
    "GRAFANA_PASSWORD",
    "CRAWL_SECRET_KEY",
    "CRAWL_ADMIN_TOKEN",
    "CRAWL_NODE_TOKEN",
    "CRAWL_READ_TOKEN",
)


def main(path: Path) -> None:
    path.touch(mode=0o600)
    path.chmod(0o600)
    text = path.read_text(encoding="utf-8")
    pairs = (line.partition("=") for line in text.splitlines())
    known = {name.strip() for name, _, value in pairs if value.strip()}
    missing = [name for name in NAMES if name not in known]
    with path.open("a", encoding="utf-8") as file:
        if text and not text.endswith("\n"):
            file.write("\n")
        # Hex needs no escaping in a URL.
        file.writelines(f"{name}={secrets.token_hex(24)}\n" for name in missing)
    print(f"{path} has its {len(NAMES)} secrets, {len(missing)} of them new. Back it up.")


if __name__ == "__main__":
    main(Path(__file__).with_name(".env"))
