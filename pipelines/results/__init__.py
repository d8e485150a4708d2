"""What the stages return. `--json` prints these as they are, so their field names are a promise.

A value that does not apply is None, never 0.
"""

from typing import Any

import msgspec

SCHEMA_VERSION = 1


def as_document(result: object) -> dict[str, Any]:
    return {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(result)}
