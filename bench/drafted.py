"""Compares a server that drafts with one that does not."""

import statistics
from collections.abc import Iterable
from typing import Any

from serving import post_completion


def spread(values: list[float], digits: int) -> str:
    middle, low, high = (f"{pick(values):.{digits}f}" for pick in (statistics.median, min, max))
    return f"{middle} ({low} to {high})"


def compare(plain_url: str, drafting_url: str, requests: Iterable[dict[str, Any]]) -> str:
    """The cells of a table's row: the guesses that were right, both speeds, and their ratio."""
    plain, drafting = [], []
    for round_, request in enumerate(requests):
        urls = [plain_url, drafting_url][:: -1 if round_ % 2 else 1]
        replies = {url: post_completion(url, request) for url in urls}
        expected, reply = replies[plain_url], replies[drafting_url]
        if reply["choices"] != expected["choices"]:
            raise SystemExit("drafting changed the reply")
        plain.append(expected["timings"])
        drafting.append(reply["timings"])
    drafted = sum(timings["draft_n"] for timings in drafting)
    accepted = sum(timings["draft_n_accepted"] for timings in drafting)
    slow, fast = (
        [timings["predicted_per_second"] for timings in runs] for runs in (plain, drafting)
    )
    ratios = [ours / theirs for ours, theirs in zip(fast, slow, strict=True)]
    return f"{accepted} of {drafted} | {spread(slow, 1)} | {spread(fast, 1)} | {spread(ratios, 2)}"
