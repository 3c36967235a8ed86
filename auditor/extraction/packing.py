"""Archives that tell nothing of who made them, or when."""

import gzip
import io
import lzma
import sys
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial

from auditor.core.extractor import Files
from auditor.errors import AuditorError
from auditor.io.addresses import redact

Packer = Callable[[Files], bytes]

_FOLDER = "extract"


def packer_for(out: str) -> Packer:
    for suffix, packer in _PACKERS.items():
        if out.partition("?")[0].lower().endswith(suffix):
            return packer
    raise AuditorError(f"{redact(out)}: name the file with one of {', '.join(_PACKERS)}")


def _zip(files: Files) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, data in sorted(files.items()):
            member = zipfile.ZipInfo(f"{_FOLDER}/{path}")
            member.external_attr = 0o100644 << 16
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _tar(compress: Callable[[bytes], bytes], files: Files) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for path, data in sorted(files.items()):
            member = tarfile.TarInfo(f"{_FOLDER}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return compress(packed.getvalue())


def _zstd(data: bytes) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.compress(data, level=12)


_PACKERS: dict[str, Packer] = {
    ".zip": _zip,
    **dict.fromkeys((".tar.gz", ".tgz"), partial(_tar, partial(gzip.compress, compresslevel=6, mtime=0))),
    ".tar.xz": partial(_tar, lzma.compress),
    ".tar.zst": partial(_tar, _zstd),
    ".tar": partial(_tar, bytes),
}
