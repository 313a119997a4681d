"""The store: artifacts, checkpoints and the records of runs."""

from resladder.store.root import DEFAULT_STORE, Store

__all__ = ["DEFAULT_STORE", "Store"]
