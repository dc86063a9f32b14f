"""Projects, their releases, and the verification of a new release."""
