"""User agents, and the headers that a browser with each would send."""

import re
from dataclasses import dataclass
from functools import lru_cache

from crawlplatform.errors import InvalidError
from crawlplatform.text_files import numbered_lines, text_or_file

MAX_AGENTS = 1000
PLATFORMS = {"Android": "Android", "Windows": "Windows", "CrOS": "Chrome OS", "Macintosh": "macOS"}
ACCEPT = "text/html,application/xhtml+xml,application/xml;q=0.9,{}*/*;q=0.8"


@dataclass(frozen=True)
class ClientHints:
    """The values of the Sec-CH-UA headers that a Chromium-based browser sends."""

    brands: dict[str, str]
    platform: str
    mobile: bool


def default_agent(bot_name: str) -> str:
    """The number does not follow the package's version, since a site may allow this exact text."""
    return f"{bot_name}/0.1 (self-hosted crawler)"


def agents_in_variable(value: str) -> list[str]:
    """Parse CRAWL_USER_AGENTS: a file's path, or agents separated by "|" or newlines."""
    agents: list[str] = []
    for number, line in numbered_lines(text_or_file(value).replace("|", "\n")):
        if not re.fullmatch(r"[ -~]{1,512}", line) or len(agents) == MAX_AGENTS:
            raise InvalidError(
                f"CRAWL_USER_AGENTS: line {number}: give up to {MAX_AGENTS:,} user agents, each "
                "of up to 512 ASCII characters"
            )
        agents.append(line.strip('"'))
    return agents


def client_hints(agent: str) -> ClientHints | None:
    if not (chrome := re.search(r"Chrome/(\d+)", agent)):
        return None
    edge = re.search(r"EdgA?/(\d+)", agent)
    brand = {"Microsoft Edge": edge[1]} if edge else {"Google Chrome": chrome[1]}
    platform = next((name for sign, name in PLATFORMS.items() if sign in agent), "Linux")
    brands = {"Chromium": chrome[1], **brand, "Not_A Brand": "24"}
    return ClientHints(brands, platform, mobile="Mobile" in agent)


@lru_cache(maxsize=MAX_AGENTS)
def matching_headers(agent: str) -> dict[str, str]:
    if not agent.startswith("Mozilla/") or "compatible;" in agent:
        return {}
    hints = client_hints(agent)
    headers = {
        "Accept": ACCEPT.format("image/avif,image/webp,image/apng," if hints else ""),
        "Accept-Language": "en-US,en;q=0.5" if "Firefox/" in agent else "en-US,en;q=0.9",
        "Upgrade-Insecure-Requests": "1",
    }
    if hints:
        brands = (f'"{brand}";v="{version}"' for brand, version in hints.brands.items())
        headers["Sec-Ch-Ua"] = ", ".join(brands)
        headers["Sec-Ch-Ua-Mobile"] = f"?{hints.mobile:d}"
        headers["Sec-Ch-Ua-Platform"] = f'"{hints.platform}"'
    return headers
