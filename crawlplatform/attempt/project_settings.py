"""Describes a new egg's settings, so that the scheduler can warn of a job's ignored setting."""

from collections.abc import Mapping
from contextlib import suppress

from scrapy import Spider
from scrapy.settings import SETTINGS_PRIORITIES, Settings

from crawlplatform.addon import DEFAULTS
from crawlplatform.attempt.job_settings import ATTRIBUTES, is_our_addon
from crawlplatform.job_limits import LIMITS
from crawlplatform.protocol import ProjectSettings


def describe_settings(settings: Settings, spiders: Mapping[str, type[Spider]]) -> ProjectSettings:
    (settings := settings.copy()).setdict(DEFAULTS, "addon")
    has_addons = not all(map(is_our_addon, settings.getdict("ADDONS")))
    # The project's add-ons run only in a crawl, and may change any limit that it has not set.
    least = SETTINGS_PRIORITIES["project"] if has_addons else 0
    limits = _as_text({n: settings[n] for n in LIMITS if (settings.getpriority(n) or 0) >= least})
    names, spider_limits = set(settings), {}
    for name, spider in spiders.items():
        own = own_settings(spider, settings)
        names |= own.keys()
        if differing := dict(_as_text(own).items() - limits.items()):
            spider_limits[name] = differing
    return ProjectSettings(
        names=sorted(map(str, names)), limits=limits, spider_limits=spider_limits
    )


def own_settings(spider: type[Spider], settings: Settings) -> dict[str, object]:
    """Return the settings that a spider sets for itself."""
    found = {name: getattr(spider, old) for name, old in ATTRIBUTES.items() if hasattr(spider, old)}
    if not any("update_settings" in vars(each) for each in spider.__mro__ if each is not Spider):
        return found | dict(spider.custom_settings or {})  # a copy of the settings is far slower
    spider.update_settings(updated := settings.copy())
    changed = (name for name in updated if updated.getpriority(name) != settings.getpriority(name))
    return found | {name: updated[name] for name in changed}


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    found = {}
    for name in LIMITS.keys() & values.keys():
        with suppress(ValueError):  # for example, the attribute is a property
            found[name] = str(LIMITS[name].parse(values[name] or 0))
    return found
