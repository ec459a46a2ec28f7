"""`lathe bench`: its profile and its ceilings."""

import json

import pytest


def bench(run, model, *flags):
    return json.loads(run("bench", model, "-r", 2, "-t", 2, "-o", "json", *flags).stdout)


def test_the_profile_accounts_for_all_of_the_time(run, oracles):
    for test in bench(run, oracles / "qwen3-moe", "-p", 16, "-n", 4, "--profile"):
        *operations, total = test["profile"]
        names = {operation["name"] for operation in operations}
        assert {"attention", "router", "experts' down", "head", "other"} <= names
        shares = [operation["time_share"] for operation in operations]
        assert shares == sorted(shares, reverse=True)
        assert (total["name"], sum(shares)) == ("total", pytest.approx(1))
