"""What a repair's attempt reports to the scheduler, which stores it and draws the conclusion."""

from pydantic import Field

from crawlplatform.protocol import Count, ProtocolModel, Replacement, ShortText

MAX_SELECTORS = 100
MAX_FIELDS = 100
MAX_DIFF_LENGTH = 200_000


class BrokenSelector(Replacement):
    why_not: ShortText = ""
    """Why no replacement is safe."""
    samples: list[tuple[ShortText, ShortText]] = Field(default=[], max_length=10)
    """Values from the old pages, each with what the replacement gets from the new page."""
    is_in_diff: bool = False
    """False if the project computes the selector, so that there is no literal to change."""
    is_inherited: bool = False
    """The failed job was already running on this replacement."""


class Agreement(ProtocolModel):
    """Counts over the items that both jobs have, and in which either has filled the field."""

    compared: Count = 0
    equal: Count = 0
    close: Count = 0
    """The value is another number, between half and twice the old one."""
    emptied: Count = 0


class FieldEvidence(ProtocolModel):
    name: ShortText
    filled: Count
    """In all of the proof's items."""
    overall: Agreement
    held_out: Agreement
    """On the pages that were not used to find the selectors."""
    has_become_constant: bool = False


class Evidence(ProtocolModel):
    """How the failed job's items, with the replacements, compare with the last good job's."""

    items: Count
    good_items: Count
    paired: Count
    held_out: Count
    """How many of the paired items are from pages that were not used to find the selectors."""
    fields: list[FieldEvidence] = Field(max_length=MAX_FIELDS)
    missing_pages: Count = 0
    """The requests that the failed job's archive could not answer."""
    known_missing_pages: Count = 0
    """How many of those the last good job made too."""
    skipped_pipelines: list[ShortText] = Field(default=[], max_length=MAX_FIELDS)


class Findings(ProtocolModel):
    selectors: list[BrokenSelector] = Field(default=[], max_length=MAX_SELECTORS)
    diff: str = Field(default="", max_length=MAX_DIFF_LENGTH)
    pages: Count = 0
    """The pages whose two versions were compared."""
    unlike_pages: Count = 0
    """The pages that were left out because the failed job got an error, or quite another page."""
    error: ShortText = ""
    """Why the last good job could not be replayed."""
    evidence: Evidence | None = None

    @property
    def replacements(self) -> list[Replacement]:
        fields = Replacement.model_fields.keys()
        return [
            Replacement(**each.model_dump(include={*fields})) for each in self.selectors if each.new
        ]
