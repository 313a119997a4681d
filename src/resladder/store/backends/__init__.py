"""Where a store's files are kept: a local folder, or an S3 prefix."""

from resladder.store.backends.storage import Entry, Storage, is_draft, open_storage

__all__ = ["Entry", "Storage", "is_draft", "open_storage"]
