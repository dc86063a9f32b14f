"""Takes the secrets out of what is to be logged or shown."""

import re

MASK = "***"
SECRET_NAME = "auth|cookie|credential|key|pass|pwd|secret|session|sig|token"
LOGIN = re.compile(r"(?<=://)[^/?#]*@")
SECRET_PARAMETER = re.compile(rf"([?&;#][^=&;#]*(?:{SECRET_NAME})[^=&;#]*=)[^&;#]*", re.IGNORECASE)


def mask_url(url: str) -> str:
    return SECRET_PARAMETER.sub(rf"\1{MASK}", LOGIN.sub(f"{MASK}@", url, count=1))


def mask_headers(headers: dict[str, str] | None) -> dict[str, str] | None:
    return headers and {
        name: MASK if re.search(SECRET_NAME, name, re.IGNORECASE) else value
        for name, value in headers.items()
    }
