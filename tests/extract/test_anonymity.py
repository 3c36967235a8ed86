"""No name of a dump is left anywhere in an anonymised extract."""

import gzip
import json
import re
import shutil
import tarfile

import pytest
from xopen import xopen

import auditor
from auditor.core.records import DUMP_RECORD, DumpRecord, RecordedTest, Run, record_bytes
from auditor.kinds.pypto_aliases import PyptoAliases
from tests.capture import test_shared_arguments
from tests.extract.helpers import fingerprint_of
from tests.support import EXAMPLES, SNAPSHOTS

SECRET = "zq7secret"
NAMES = ("rawname", "func_magicname", "symbol", "file", "filename", "label", "funcName", "scopeName")


def unpacked(source, folder, rule=None):
    """The whole tar with its headers, and the gzip header before it."""
    made = auditor.extract(source, fingerprint_of(source, rule), folder / "cut.tar.gz", anonymise=True)
    assert made.fingerprint in auditor.check(made.out).violations.filter(rule=made.rule)["fingerprint"]
    data = (folder / "cut.tar.gz").read_bytes()
    assert data[3:8] == bytes(5)  # no name, comment or time
    return gzip.decompress(data).decode(), made


def planted(value, key=None):
    """With the secret in every name, in a key that no release has, and in a value of one that is known."""
    if isinstance(value, dict):
        if "opcode" in value:
            value |= {"semantic_label": {"label": "", "filename": "a.py", "lineno": 1}, "backtrace": SECRET}
        return {own: planted(item, own) for own, item in value.items()} | {SECRET: SECRET}
    if isinstance(value, list):
        return [planted(item, key) for item in value]
    if key in NAMES and isinstance(value, str):
        return f"{SECRET}/{value}" if key.startswith("file") else f"{SECRET}{value}"
    return re.sub(r"^(ARG_|loop_idx_)", rf"\1{SECRET}", value) if isinstance(value, str) else value


def plant_everywhere(dump):
    for path in [path for path in dump.rglob("*") if path.is_file()]:
        text = path.read_text()
        if path.suffix == ".json":
            text = json.dumps(planted(json.loads(text)))
        elif path.suffix == ".log":
            text = re.sub(r"(?m)^|(?<=funcName:)|(?<=_start_)|$", f"{SECRET} ", text) + "\n"
        elif path.name == "mem_overview.txt":
            text = text.replace("name=", f"{SECRET}=1\nname={SECRET}")
        elif path.name in ("slot_mapping.csv", "mem_rawtensor_access.csv"):
            text = f"{SECRET}\n" + re.sub(r"(?m)^(?=.)", f"{SECRET},", text.replace('""', f'"{SECRET};b{SECRET}"'))
        else:
            text = re.sub(r',"(?=\w)', f',"{SECRET}', text)
        path.unlink()
        path.with_name(path.name.replace("TENSOR_", f"TENSOR_{SECRET}")).write_text(text)


@pytest.mark.parametrize("example", ["war_buffer", "gather_chain", "superkernel_relayed_event"])
def test_a_secret_in_every_place_that_can_hold_one_is_gone(tmp_path, example):
    dump = shutil.copytree(EXAMPLES / example, tmp_path / SECRET / f"output_20270101_000000_000001_7_{SECRET}")
    plant_everywhere(dump)
    run = Run(id=SECRET, started="2027-01-01T00:00:00Z", labels={"branch": SECRET, "pypto": f"0.2.0+{SECRET}"})
    (dump / DUMP_RECORD).write_bytes(
        record_bytes(DumpRecord(run=run, test=RecordedTest(case=SECRET), time=run.started))
    )
    text, made = unpacked(dump.parent, tmp_path)
    assert SECRET not in text
    assert "- Release: 0.2.0\n" in made.text
    assert SECRET in auditor.extract(dump, fingerprint_of(dump), tmp_path / "plain.zip").text


def test_arguments_that_share_memory_still_do(tmp_path):
    dump = test_shared_arguments.save(tmp_path / "dump", test_shared_arguments.halves(), test_shared_arguments.ROW)
    text, made = unpacked(dump, tmp_path, "read-write-race")
    assert "the caller passed the same memory" in made.text
    assert not re.search(r"""["'](x|out)["']""", text)


def names_in(value, key=None):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else ((key, item) for item in value)
        return {name for own, item in pairs for name in names_in(item, own)}
    return {value} if key in NAMES and isinstance(value, str) else set()


@pytest.mark.parametrize(
    "source",
    [
        "runtime/real/up_mla_prolog_v32",
        "whole/lines_waw_helper_oldfront",
        "whole/r_paged_block_past_end",
        "programs/two_stores_910",
        "programs/bug_142d5b705_mix0_950",
        "superkernel/03-deadlock",
        "graph/faulty/view-fanout-3",
    ],
)
def test_no_name_of_a_real_dump_is_left(samples, tmp_path, source):
    if not (dump := samples / source).is_dir():
        [archive] = dump.parent.glob(f"{dump.name}.tar.*")
        with xopen(archive, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            tar.extractall(dump := tmp_path / "dump", filter="data")
    names = {name for path in dump.rglob("*.json") for name in names_in(json.loads(path.read_text()))}
    names |= {name for path in dump.rglob("*.csv") for name in re.findall(r'[";]([A-Za-z_]\w+)', path.read_text())}
    own = {name for name in names if not re.match(r"(IN|OUT)CAST_|PROGRAM_ENTRY|TENSOR___entry|$", name)}
    text, _ = unpacked(dump, tmp_path)
    # A tensor may be called as a key of the format is, or as a word of the text.
    values = re.sub(r'"\w+":|(?s:# [\w-]+: .*?auditor explain)', "", text) + " ".join(re.findall(r"'\w+'", text))
    assert own
    assert {name for name in own if re.search(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])", values)} == set()


@pytest.mark.parametrize(
    "rule", ["op-cycle", "stitch-legality", "early-start-mismatch", "log-mismatch", "pipe-race", "dead-write"]
)
def test_a_finding_outlasts_its_names(tmp_path, rule):
    assert unpacked(SNAPSHOTS / rule / "dump", tmp_path, rule)[1].rule == rule


def test_what_the_compiler_adds_to_a_name_stays():
    aliases = PyptoAliases()
    functions = "moe_loop_idx_18_Unroll2_PATH0_hiddenfunc_root", "moe_loop_idx_row_PATH1_leaf3_leaf4_9", "TENSOR_rooted"
    assert list(map(aliases.function, functions)) == [
        "fn1_loop_idx_18_Unroll2_PATH0_hiddenfunc_root",
        "fn1_loop_idx_fn2_PATH1_leaf3_leaf4_9",
        "TENSOR_fn3",
    ]
    assert (aliases.tensor("w"), aliases.symbol("ARG_w")) == ("tensor1", "ARG_tensor1")
    assert aliases.file("/home/ada/pypto/pil/ops.py") == "pypto/pil/file1.py"


def test_a_number_in_the_author_s_name_goes():
    functions = [{"rawname": name, "func_magicname": f"{name}_2"} for name in ("llama_405", "llama_405_PATH0")]
    document = json.loads(PyptoAliases().document(json.dumps({"functions": functions}).encode()))
    assert [name for one in document["functions"] for name in one.values()] == [
        "fn1",
        "fn1_2",
        "fn1_PATH0",
        "fn1_PATH0_2",
    ]
