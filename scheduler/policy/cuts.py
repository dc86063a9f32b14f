"""Says what the spider ``site`` left out on purpose, from a job's stats."""

from crawlplatform.meta import Cut
from crawlplatform.protocol import Stats
from scheduler.policy.units import show_count

# Each kind has a noun to count, and a sentence for the count.
SENTENCES = {
    Cut.PARAMETERS: ("link", "It cut a session id or tracking parameter from {}"),
    Cut.COPIES: ("page", "It cut {} that repeated another page under a new URL"),
    Cut.REPEATING_PATHS: ("link", "It cut {} with a repeating path"),
    Cut.REPEATING_CONTENT: ("link", "It cut {} from pages that kept repeating the same content"),
    Cut.LONG_URLS: ("link", "It cut {} with too long a URL"),
    Cut.TOO_DEEP: ("link", "It cut {} beyond the default depth"),
    Cut.NOT_CANONICAL: ("page", "It cut {} that named another page as canonical"),
    Cut.FILES: ("link", "It cut {} named like others that proved to be files"),
    Cut.OFF_SITE: ("URL", "It cut {} off the site that a redirect or a sitemap led to"),
}
DEPTH_ADVICE = "Give the argument depth to go deeper, or to make that depth the scope."


def describe_cuts(stats: Stats) -> str:
    sentences = []
    for kind, (noun, sentence) in SENTENCES.items():
        if isinstance(count := stats.get(kind.count_stat), int) and count:
            example = stats.get(kind.example_stat)
            sentences.append(f"{sentence.format(show_count(count, noun))}, such as {example}.")
            sentences += [DEPTH_ADVICE] if kind is Cut.TOO_DEEP else []
    return " ".join(sentences)
