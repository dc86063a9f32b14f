"""Takes the secrets out of a URL that is to be logged or shown."""

import re

LOGIN = re.compile(r"(?<=://)[^/?#]*@")
SECRET_PARAMETER = re.compile(
    r"([?&;#][^=&;#]*(?:auth|credential|key|pass|pwd|secret|session|sig|token)[^=&;#]*=)[^&;#]*",
    re.IGNORECASE,
)


def mask_url(url: str) -> str:
    return SECRET_PARAMETER.sub(r"\1***", LOGIN.sub("***@", url, count=1))
