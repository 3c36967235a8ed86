import shutil
import tarfile
import uuid

import pytest
import s3fs

import auditor
from tests.runtime.helpers import copy_of, replace_in
from tests.scanning.servers import Cluster, Minio
from tests.support import EXAMPLES, comparable, require


@pytest.fixture
def corpus(tmp_path):
    """Every verdict, in folders and in an archive, under awkward names."""
    folder = copy_of(EXAMPLES, tmp_path / "corpus")
    replace_in(copy_of("war_buffer", folder / "夜间 [1] *" / "bad"), "dyn_topo.txt", "0,65536,", "0,x,")
    with tarfile.open(folder / "packed.tar.gz", "w:gz") as tar:
        tar.add(EXAMPLES / "war_buffer", "war_buffer")
        tar.add(EXAMPLES / "atomic_add", "atomic_add")
    return folder


@pytest.fixture
def expected(corpus):
    """The rows of an undisturbed audit, wherever the corpus then lies."""
    return comparable(auditor.check(corpus), "trace")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    require(shutil.which("minio"), "minio is not on PATH; conda-forge has it as minio-server")
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.stop()


@pytest.fixture
def bucket(minio, monkeypatch, corpus):
    """The URL of a new bucket, with the corpus under `corpus/`."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    fs, name = s3fs.S3FileSystem(skip_instance_cache=True), f"bucket-{uuid.uuid4().hex[:8]}"
    fs.mkdir(name)
    for path in filter(lambda path: path.is_file(), corpus.rglob("*")):
        fs.pipe_file(f"{name}/corpus/{path.relative_to(corpus)}", path.read_bytes())
    return f"s3://{name}"


@pytest.fixture(scope="session")
def cluster(minio, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), env={"AWS_ENDPOINT_URL": minio.endpoint}) as running:
        yield running
