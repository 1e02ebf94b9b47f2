"""Versioned datasets, feature tables, evaluations and models in a folder, and SQL over them."""

from featstore.store.store import Store

__all__ = ["Store"]
