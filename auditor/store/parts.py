"""The results of one shard, as files in a run's work folder."""

import io

from auditor.store.folder import Folder
from auditor.store.schema import Tables


def part_path(part: str, table: str) -> str:
    return f"{part}.{table}.parquet"


def write_part(folder: Folder, work: str, key: str, tables: Tables) -> str:
    """The `inputs` table is written last, and marks the part as finished."""
    part = f"{work}/{key}"
    for table, frame in tables._asdict().items():
        buffer = io.BytesIO()
        frame.write_parquet(buffer)
        folder.write(part_path(part, table), buffer.getvalue(), aside=work)
    return part


def finished_parts(folder: Folder, work: str) -> list[str]:
    marker = part_path("", "inputs")
    return [f"{work}/{name.removesuffix(marker)}" for name in folder.names(work) if name.endswith(marker)]
