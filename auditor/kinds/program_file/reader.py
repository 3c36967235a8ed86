"""One pass over `program.json`, which finds where the parts of each function lie."""

from auditor.io import jsonfile
from auditor.io.files import File
from auditor.io.sharing import once
from auditor.kinds.program_file import PROGRAM
from auditor.kinds.program_file.schema import Document


def read_program(file: File, fetched: File | None = None) -> Document:
    """`fetched` is a copy of the file that is already in memory."""
    return once(file, lambda: jsonfile.decode(fetched or file, PROGRAM, Document))
