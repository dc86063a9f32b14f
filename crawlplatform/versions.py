"""The marker for a field that was added to a stored model after the first release."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Since:
    """Names the version that added a field, as in ``Annotated[bool, Since("0.2.0")]``.

    The scheduler stores such a field only when it differs from its default. In a spec, it accepts
    such a value only while no older scheduler is alive. See "Adding a key" in docs/development.md.
    """

    version: str
