"""Compares a server that drafts with one that does not."""

import statistics
from collections.abc import Iterable
from typing import Any

from serving import post_completion


def compare(plain_url: str, drafting_url: str, requests: Iterable[dict[str, Any]]) -> str:
    """The cells of a table's row: the guesses that were right, both speeds, and their ratio."""
    plain, drafting = [], []
    for request in requests:
        expected = post_completion(plain_url, request)
        reply = post_completion(drafting_url, request)
        if reply["choices"] != expected["choices"]:
            raise SystemExit("drafting changed the reply")
        plain.append(expected["timings"])
        drafting.append(reply["timings"])
    drafted = sum(timings["draft_n"] for timings in drafting)
    accepted = sum(timings["draft_n_accepted"] for timings in drafting)
    slow, fast = (
        statistics.median(timings["predicted_per_second"] for timings in runs)
        for runs in (plain, drafting)
    )
    return f"{accepted} of {drafted} | {slow:.1f} | {fast:.1f} | {fast / slow:.2f}"
