"""The fixtures that these tests share with the end-to-end tests."""

from e2e.conftest import _session_hub, lathe

__all__ = ["_session_hub", "lathe"]
