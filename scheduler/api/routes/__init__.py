"""The API's routes. A route's function name is its operation id, so it must not be renamed."""
