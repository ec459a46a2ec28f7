"""The soak test's duration, and the fixtures that it shares with the end-to-end tests."""

from e2e.conftest import _session_hub, lathe, oracles, serving

__all__ = ["_session_hub", "lathe", "oracles", "serving"]


def pytest_addoption(parser):
    parser.addoption("--soak-seconds", type=float, default=600, help="how long the clients run")
