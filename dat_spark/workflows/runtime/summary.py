"""What a job did, as JSON."""

import json
from typing import Any

from dat_spark._util.redaction import redacted

# Its numbers become the metrics of the job's MLflow run.
Summary = dict[str, Any]


def as_json(summary: Summary) -> str:
    return json.dumps(_without_secrets(summary), default=str)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return redacted(value) if isinstance(value, str) else value
