"""A local folder that stands in for Google Cloud Storage."""

from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem
from google.auth.exceptions import DefaultCredentialsError
from tensorboardX import record_writer

from ovs_jax.runtime.storage import as_path


class Bucket(DirFileSystem):
    protocol = "gs"

    def open(self, path, mode="rb", **options):
        assert "a" not in mode, "an object cannot be added to"
        return super().open(path, mode, **options)


class EventFiles:
    def open(self, path):
        return as_path(path).open("wb")

    def directory_check(self, path):
        assert path.startswith("gs://")


def serve_buckets(root, monkeypatch):
    """Makes gs://NAME mean root/NAME to epath, TensorStore and tensorboardX, and to them only."""

    def no_credentials(*_, **__):
        raise DefaultCredentialsError("tests never ask Google")

    def kvstore(path):
        return {"driver": "file", "path": f"{root}/{str(path).removeprefix('gs://')}"}

    def file_system(path):
        in_buckets = Bucket(str(root), LocalFileSystem(auto_mkdir=True))
        return in_buckets if str(path).startswith("gs://") else LocalFileSystem()

    monkeypatch.setattr("google.auth.default", no_credentials)
    monkeypatch.setattr("etils.epath.backend.fsspec_backend.fs", file_system)
    monkeypatch.setattr("orbax.checkpoint._src.path.gcs_utils.get_kvstore_for_gcs", kvstore)
    monkeypatch.setitem(record_writer.REGISTERED_FACTORIES, "gs", EventFiles())
