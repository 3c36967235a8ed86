import shutil

import pytest

import auditor
from auditor import settings
from tests.runtime.helpers import copy_of
from tests.support import EXAMPLES
from tests.triage.helpers import Bucket, kernel, output

HOSTILE = "=1+1<img src=x onerror=alert(1)></script>\x1b[2J'&{{7*7}}[a](b)"


@pytest.fixture(scope="package", autouse=True)
def without_programs():
    """The programs of constructed dumps lack what the kind `program` reads, so it is left out unless it is selected."""
    load = settings.load_settings

    def load_without(config=None, **flags):
        if not flags.get("select"):
            flags["ignore"] = ["program", *settings._plain("ignore", flags.get("ignore") or [])]
        return load(config, **flags)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "load_settings", load_without)
        yield


@pytest.fixture
def nights(tmp_path):
    return Bucket(tmp_path)


@pytest.fixture(scope="session")
def mixed_store(tmp_path_factory):
    """Two runs over all kinds, with a cause in each state and names that try to be more than text. No dump is left."""
    bucket = Bucket(tmp_path_factory.mktemp("mixed"))
    copy_of(EXAMPLES, bucket.corpus)
    bucket.add(f"fixed/{output(1)}", kernel("fixed"))
    for day in (1, 2):
        bucket.add(f"missing/{output(day)}", kernel("missing"))
    bucket.scan(labels={"commit": "c1"})
    for case in ("missing", "fixed"):
        shutil.rmtree(bucket.corpus / case)
    bucket.add("fixed", kernel("fixed", racy=False))
    bucket.add('=<b>"odd\x1b', kernel(HOSTILE + '""', tensor=HOSTILE + '""'))
    bucket.add("accepted", kernel("accepted"))
    entries = [{"kernel": "accepted", "reason": "<i>known</i>"}, {"tensor": "gone", "reason": "stale"}]
    bucket.scan(labels={"commit": "c2"}, suppress=entries)
    bucket.empty()
    assert auditor.diff(bucket.store).causes["state"].n_unique() == 4
    return bucket.store
