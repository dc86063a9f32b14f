"""The archive's own error."""

from crawlplatform.errors import UnavailableError


class ArchiveFullError(UnavailableError):
    """Try again once there is room."""

    def __init__(self, storage: object) -> None:
        super().__init__(f"the archive {storage} has a full disk")
