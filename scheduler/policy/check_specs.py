"""A spec's ``checks``, as users write them."""

from typing import Annotated, Self

from pydantic import (
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from crawlplatform.versions import Since
from scheduler.policy import documents, patterns
from scheduler.policy.spec_types import FieldName, Share, StrictModel


class ValueRule(StrictModel):
    """What a field may hold, in the items that have it."""

    min: Annotated[float | None, Since("0.2.0")] = Field(default=None, strict=True)
    max: Annotated[float | None, Since("0.2.0")] = Field(default=None, strict=True)
    pattern: Annotated[str | None, Since("0.2.0")] = Field(
        default=None, description="A regular expression that the whole value must match."
    )
    one_of: Annotated[list[JsonValue] | None, Since("0.2.0")] = Field(
        default=None, min_length=1, max_length=1000
    )
    max_wrong: Annotated[Share, Since("0.2.0")] = Field(
        default=0, description="Of the items that have the field, the share that may be wrong."
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min is {self.min:g}, which is over max; no value could pass")
        if not all(isinstance(each, str | int | float) for each in self.one_of or ()):
            raise ValueError("one_of takes texts, numbers, true and false")
        return self


class Checks(StrictModel):
    min_items: int | None = Field(
        default=None, ge=0, description="By default, one item is required."
    )
    fields: dict[FieldName, Share] = Field(
        default={}, max_length=100, description="By field, the share of items that must have it."
    )
    max_errors: Share | None = Field(
        default=None, description="The largest share of requests, or of tasks, that may fail."
    )
    compare: bool = Field(default=True, description="Compare with the schedule's recent good runs.")
    values: Annotated[dict[FieldName, ValueRule], Since("0.2.0")] = Field(
        default={}, max_length=100, description="By field, what its values must be like."
    )

    @field_validator("values")
    @classmethod
    def _usable_patterns(
        cls, rules: dict[str, ValueRule], info: ValidationInfo
    ) -> dict[str, ValueRule]:
        if info.context != documents.STORED:  # compiling is too slow for every row that is read
            patterns.check_all({name: rule.pattern for name, rule in rules.items()})
        return rules
