"""The client's side of SOCKS5. socksio encodes and decodes the messages."""

from socksio import ProtocolError, socks5
from socksio.socks5 import SOCKS5AType, SOCKS5AuthMethod, SOCKS5Command, SOCKS5ReplyCode

from crawlplatform.proxies.errors import ProxyDownError, TunnelRefusedError
from crawlplatform.proxies.heads import Streams
from crawlplatform.rules.proxy_faults import BAD_LOGIN, WRONG_PROTOCOL

VERSION = 5
ADDRESS_BYTES: dict[bytes, int] = {SOCKS5AType.IPV4_ADDRESS: 4, SOCKS5AType.IPV6_ADDRESS: 16}
PORT_BYTES = 2


async def log_in(streams: Streams, login: str) -> None:
    reader, writer = streams
    offered = [SOCKS5AuthMethod.NO_AUTH_REQUIRED]
    if login:
        offered.insert(0, SOCKS5AuthMethod.USERNAME_PASSWORD)
    writer.write(socks5.SOCKS5AuthMethodsRequest(offered).dumps())
    version, method = await reader.readexactly(1), await reader.readexactly(1)
    if ord(version) != VERSION:
        raise ProxyDownError(WRONG_PROTOCOL)
    if method not in offered:
        raise ProxyDownError(BAD_LOGIN)
    if method == SOCKS5AuthMethod.USERNAME_PASSWORD:
        user, _, password = login.encode().partition(b":")
        writer.write(socks5.SOCKS5UsernamePasswordRequest(user, password).dumps())
        if not socks5.SOCKS5UsernamePasswordReply.loads(await reader.readexactly(2)).success:
            raise ProxyDownError(BAD_LOGIN)


async def open_tunnel(streams: Streams, host: str, port: int) -> None:
    reader, writer = streams
    request = socks5.SOCKS5CommandRequest.from_address(SOCKS5Command.CONNECT, (host, port))
    writer.write(request.dumps())
    # The reply ends with an address, whose length follows from its type or from its first byte.
    start = await reader.readexactly(5)
    length = ADDRESS_BYTES.get(start[3:4], 1 + start[4])
    try:
        reply = socks5.SOCKS5Reply.loads(start + await reader.readexactly(length - 1 + PORT_BYTES))
    except ProtocolError:
        raise TunnelRefusedError("with an invalid SOCKS5 reply") from None
    if reply.reply_code != SOCKS5ReplyCode.SUCCEEDED:
        raise TunnelRefusedError(f'"{reply.reply_code.name.lower().replace("_", " ")}"')
