"""The ways in which a connection through a proxy fails."""

TUNNEL_REFUSED = "the proxy answered"


class ProxyDownError(OSError):
    """The proxy itself has failed. The message is a text of ``proxy_faults``."""


class TunnelRefusedError(OSError):
    """The proxy answered, but did not connect to the site. Either of them may be to blame."""

    def __init__(self, answer: str) -> None:
        super().__init__(f"{TUNNEL_REFUSED} {answer}")
