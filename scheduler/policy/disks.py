"""What alerts and `crawlctl doctor` say about a disk that is full, or nearly so."""

from dataclasses import dataclass

from crawlplatform.protocol import MB, Usage
from scheduler.policy.alerts import AlertKind, Incident
from scheduler.policy.units import show_size

MIN_FREE_BYTES = MB
"""With less, a disk is full. A node and the archive need more."""
ARCHIVE = "The archive"
NODE_DISK_FULL = "has a full disk"
"""How a node's ``problem`` starts if that is why it takes no jobs."""


@dataclass(frozen=True)
class DiskSpace:
    total: int
    free: int

    def __str__(self) -> str:
        return f"{show_size(self.free)} of {show_size(self.total)} is free."


@dataclass(frozen=True)
class FullDisk:
    owner: str
    space: DiskSpace | None
    effect: str
    fix: str

    @property
    def title(self) -> str:
        return f"{self.owner} has a full disk"

    @property
    def details(self) -> str:
        return f"{self.space} {self.effect}" if self.space else self.effect

    def incident(self, kind: AlertKind = AlertKind.DISK_FULL) -> Incident:
        return Incident(kind, self.owner, self.title, f"{self.details} {self.fix}", "/nodes")


def space_of(usage: Usage | None) -> DiskSpace | None:
    return DiskSpace(usage.disk, usage.disk_free) if usage and usage.disk else None


def full_database(space: DiskSpace | None) -> FullDisk:
    effect = "Schedules and jobs wait, since little or nothing can be stored."
    return FullDisk("The database", space, effect, "Free some space on that disk, or enlarge it.")


def full_archive(space: DiskSpace | None) -> FullDisk:
    fix = "Free some space on that disk, enlarge it, or lower CRAWL_KEEP_ARCHIVES."
    return FullDisk(ARCHIVE, space, "Jobs that store pages or files wait.", fix)


def full_node(name: str, space: DiskSpace | None) -> FullDisk:
    effect = "It takes no new jobs, and the logs of its running jobs may be cut."
    return FullDisk(f"Node {name}", space, effect, "Free some space on that machine.")


def low_disk_incident(owner: str, space: DiskSpace) -> Incident:
    return Incident(AlertKind.LOW_DISK, owner, f"{owner} is short of disk", str(space), "/nodes")
