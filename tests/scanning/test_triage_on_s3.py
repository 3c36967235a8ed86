import json

import pytest

import auditor
from auditor.store.folder import Folder
from tests.triage.helpers import cli


@pytest.mark.xdist_group("servers")
def test_triage_in_a_bucket(bucket):
    store, only = f"{bucket}/store", f"{bucket}/corpus/war_buffer"
    first, second = (auditor.scan(only, store, fail_on="new") for _ in range(2))
    assert (first.exit_code, second.exit_code) == (1, 1)
    assert auditor.explain(store, second.violations["fingerprint"][0])["trace"] == only
    assert auditor.explain(f"{bucket}/corpus/packed.tar.gz!/war_buffer", tasks=[0])["waited_for_by"]
    cli("report", store, "--out", f"{bucket}/report.sarif")
    assert json.loads(Folder.at(bucket).read("report.sarif"))["version"] == "2.1.0"
    assert auditor.prune(store, keep=1).dropped == [first.run]
    assert Folder.at(store).names("violations") == [f"run={second.run}"]

    Folder.at(store).remove(f"_sightings/run={second.run}")
    third = auditor.scan(only, store, fail_on="open")
    assert (third.exit_code, "has lost this file" in third.manifest["ledger"]["damaged"][0]) == (1, True)
