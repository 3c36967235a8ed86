import shutil

import pytest

import auditor
from tests.runtime.helpers import copy_of
from tests.support import EXAMPLES
from tests.triage.helpers import Bucket, kernel, output

HOSTILE = "=1+1<img src=x onerror=alert(1)></script>\x1b[2J'&{{7*7}}[a](b)"


@pytest.fixture
def nights(tmp_path):
    return Bucket(tmp_path)


@pytest.fixture(scope="session")
def mixed_store(tmp_path_factory):
    """Two runs over all kinds, with a cause in each state and names that try to be more than text. No dump is left."""
    bucket = Bucket(tmp_path_factory.mktemp("mixed"))
    copy_of(EXAMPLES, bucket.corpus)
    bucket.add("fixed", kernel("fixed"))
    for day in (1, 2):
        bucket.add(f"missing/{output(day)}", kernel("missing"))
    bucket.scan()
    shutil.rmtree(bucket.corpus / "missing")
    bucket.add("fixed", kernel("fixed", racy=False))
    bucket.add('=<b>"odd\x1b', kernel(HOSTILE + '""', tensor=HOSTILE + '""'))
    bucket.add("accepted", kernel("accepted"))
    bucket.scan(suppress=[{"kernel": "accepted", "reason": "<i>known</i>"}, {"tensor": "gone", "reason": "stale"}])
    bucket.empty()
    assert auditor.diff(bucket.store).causes["state"].n_unique() == 4
    return bucket.store
