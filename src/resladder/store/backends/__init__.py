"""Where a store's files are kept: a local folder, or an S3 prefix."""

from pathlib import Path

from resladder.errors import BadInput
from resladder.store.backends.folder import Folder
from resladder.store.backends.storage import Entry, Storage, is_draft

__all__ = ["Entry", "Storage", "is_draft", "open_storage"]


def open_storage(uri: str) -> Storage:
    if uri.startswith("s3://"):
        from resladder.store.backends.s3 import S3  # boto3 takes a while to import.

        return S3(uri)
    if "://" in uri:
        raise BadInput(f"{uri.partition('://')[0]}:// is not supported: give a folder or s3://")
    return Folder(Path(uri))
