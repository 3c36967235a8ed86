"""The open faults of each night, as bars. The page lays them out, so their text keeps its size on any screen."""

from typing import Any

import polars as pl

from auditor.core.findings import SEVERITIES
from auditor.core.wording import count

NIGHTS = 60
# So many dates fit side by side on a phone.
_LABELS = 5


def trend_of(open_per_night: pl.DataFrame) -> dict[str, Any] | None:
    rows = open_per_night.to_dicts()
    if not rows:
        return None
    severities = [severity for severity in SEVERITIES if any(row[severity] for row in rows)]
    highest = max(1, *(sum(row[severity] for severity in severities) for row in rows))
    step = -(-len(rows) // _LABELS)
    nights = [
        {
            "title": f"{row['night']:%Y-%m-%d}: " + ", ".join(f"{row[own]:,} {own}" for own in SEVERITIES),
            "shares": {own: round(100 * row[own] / highest, 1) for own in severities if row[own]},
            # Counted from near the last night, so that no label sticks out of the chart.
            "label": None if (len(rows) - 1 - at - step // 3) % step else f"{row['night'].day} {row['night']:%b}",
        }
        for at, row in enumerate(rows)
    ]
    caption = f"Open faults, over {count(len(rows), 'night')}"
    return {"caption": caption, "highest": highest, "severities": severities, "nights": nights}
