"""Decode speed of a real chat model with and without drafting, on edits and on prose.

    editing.py build/lathe model.gguf
    editing.py build/lathe model.gguf --tasks greedy sampled --flags="-md small.gguf"

Two servers take turns on the same requests, and their replies must be equal. An edit counts only if
the reply is the file of the prompt with changes. Prose shows the cost where guesses are few.
"""

import argparse
import difflib
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drafted import spread
from serving import OPENER, serving

SOURCE = '''\
import csv
from datetime import date


def load_orders(path):
    """Read the orders from a CSV file."""
    orders = []
    with open(path, newline="") as handle:
        for row in csv.DictReader(handle):
            row["price"] = float(row["price"])
            row["quantity"] = int(row["quantity"])
            row["day"] = date.fromisoformat(row["day"])
            orders.append(row)
    return orders


def revenue_by_customer(orders, since=None):
    """Add up what each customer has spent."""
    totals = {}
    for order in orders:
        if since is not None and order["day"] < since:
            continue
        amount = order["price"] * order["quantity"]
        totals[order["customer"]] = totals.get(order["customer"], 0) + amount
    return totals


def print_report(path, limit=10):
    """Print the customers who spent the most."""
    totals = revenue_by_customer(load_orders(path))
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for customer, amount in ranked[:limit]:
        print(f"{customer:<24} {amount:>10.2f}")
'''

# With this, the file has 100 lines.
SEQUEL = '''

def best_day(orders):
    """Find the day with the highest revenue."""
    by_day = {}
    for order in orders:
        amount = order["price"] * order["quantity"]
        by_day[order["day"]] = by_day.get(order["day"], 0) + amount
    return max(by_day, key=by_day.get)


def shipping_cost(weight, express=False):
    """Work out the postage for a parcel."""
    if weight <= 0:
        raise ValueError("a parcel must weigh something")
    cost = 4.5 + 1.2 * weight
    if express:
        cost *= 2
    return round(cost, 2)


def apply_discount(order, code):
    """Lower an order's price if the code is valid."""
    rates = {"SPRING": 0.1, "LOYAL": 0.15, "STAFF": 0.3}
    if code not in rates:
        return order
    return {**order, "price": order["price"] * (1 - rates[code])}


def low_stock(stock, orders, threshold=5):
    """List the products that will soon run out."""
    remaining = dict(stock)
    for order in orders:
        remaining[order["product"]] -= order["quantity"]
    return sorted(name for name, count in remaining.items() if count < threshold)


def format_invoice(customer, orders):
    """Lay out one customer's orders as text."""
    lines = [f"Invoice for {customer}", "-" * 40]
    total = 0
    for order in orders:
        if order["customer"] != customer:
            continue
        amount = order["price"] * order["quantity"]
        lines.append(f"{order['product']:<28} {amount:>10.2f}")
        total += amount
    lines.append(f"{'Total':<28} {total:>10.2f}")
    return "\\n".join(lines)


def save_orders(path, orders):
    """Write the orders to a CSV file."""
    fields = ["day", "customer", "product", "price", "quantity"]
    with open(path, "w", newline="") as handle:
        writer = csv.DictWriter(handle, fieldnames=fields)
        writer.writeheader()
        writer.writerows(orders)


def monthly_counts(orders):
    """Count the orders of each month."""
    counts = {}
    for order in orders:
        month = order["day"].strftime("%Y-%m")
        counts[month] = counts.get(month, 0) + 1
    return counts
'''

LEAST_LIKENESS = 0.8


@dataclass(frozen=True)
class Task:
    name: str
    prompt: str
    temperature: float = 0
    no_repeat_ngram_size: int = 0
    file: str = ""  # that is to be edited
    change: str = ""  # which the reply must then have


def edit(name: str, file: str, instruction: str, change: str) -> Task:
    return Task(name, f"```python\n{file}```\n\n{instruction}", file=file, change=change)


PROSE = "Explain to a child why the seasons change, and what that means for farmers and animals."
TASKS = (
    # A model of 135M parameters can do this much; asked to rename a function, it only copies.
    edit(
        "append", SOURCE, "Repeat the code above, and add a main function at the end.", "def main("
    ),
    edit(
        "edit",
        SOURCE + SEQUEL,
        "Repeat the code above exactly, but change the base cost in shipping_cost from 4.5 to "
        "6.75. Add nothing.",
        "6.75 + 1.2",
    ),
    Task("greedy", PROSE),
    Task("sampled", PROSE, 0.8),
    # No pair of tokens may occur twice, so every guess from the context is wrong.
    Task("unrepeating", PROSE, 0.8, no_repeat_ngram_size=2),
)


USUAL_TASKS = ("append", "sampled", "unrepeating")


@dataclass(frozen=True)
class Figures:
    """Tokens per second in each round, and the tokens of all rounds together."""

    task: Task
    plain: list[float]
    drafting: list[float]
    generated: int
    drafted: int
    accepted: int

    @property
    def ratios(self) -> list[float]:
        return [fast / slow for slow, fast in zip(self.plain, self.drafting, strict=True)]


def ask(url: str, task: Task, seed: int, tokens: int) -> Any:
    request = {
        "messages": [{"role": "user", "content": task.prompt}],
        "temperature": task.temperature,
        "no_repeat_ngram_size": task.no_repeat_ngram_size,
        "seed": seed,
        "max_tokens": tokens,
    }
    with OPENER.open(f"{url}/v1/chat/completions", json.dumps(request).encode()) as reply:
        return json.load(reply)


def require_edit(task: Task, reply: str) -> None:
    code = reply.split("```")[1].removeprefix("python\n") if "```" in reply else reply
    likeness = difflib.SequenceMatcher(
        None, task.file.split(), code.split(), autojunk=False
    ).ratio()
    if likeness < LEAST_LIKENESS or task.change not in code:
        raise SystemExit(f"the model did not edit the file (likeness {likeness:.2f}):\n{reply}")


def compare(plain_url: str, drafting_url: str, task: Task, rounds: int) -> Figures:
    timings: dict[str, list[Any]] = {plain_url: [], drafting_url: []}
    for seed in range(rounds):
        urls = list(timings)[:: -1 if seed % 2 else 1]
        replies = [ask(url, task, seed, 1200 if task.file else 192) for url in urls]
        if replies[0]["choices"] != replies[1]["choices"]:
            raise SystemExit("drafting changed the reply")
        if task.file:
            require_edit(task, replies[0]["choices"][0]["message"]["content"])
        for url, reply in zip(urls, replies, strict=True):
            timings[url].append(reply["timings"])
    plain, drafting = ([each["predicted_per_second"] for each in runs] for runs in timings.values())
    generated, drafted, accepted = (
        sum(each[key] for each in timings[drafting_url])
        for key in ("predicted_n", "draft_n", "draft_n_accepted")
    )
    return Figures(task, plain, drafting, generated, drafted, accepted)


def measure(
    lathe: str,
    model: Path,
    threads: int = 2,
    rounds: int = 5,
    flags: Sequence[str] = (),
    tasks: Sequence[str] = USUAL_TASKS,
) -> list[Figures]:
    """The figures of each task. `flags` go to the server that drafts."""
    shared = ["-t", str(threads), "-c", "2048"]
    with (
        serving(lathe, model, [*shared, "--draft", "off"]) as plain,
        serving(lathe, model, [*shared, *flags]) as drafting,
    ):
        return [compare(plain, drafting, task, rounds) for task in TASKS if task.name in tasks]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("lathe")
    parser.add_argument("model", type=Path)
    parser.add_argument("-r", "--rounds", type=int, default=5)
    parser.add_argument("-t", "--threads", type=int, default=2)
    parser.add_argument("--flags", type=shlex.split, default=[], help="for the server that drafts")
    parser.add_argument(
        "--tasks", nargs="+", default=USUAL_TASKS, choices=[task.name for task in TASKS]
    )
    options = parser.parse_args()

    print("| Task | Tokens | Drafts accepted | Plain | Drafting | Ratio |\n" + "|---" * 6 + "|")
    for row in measure(
        options.lathe, options.model, options.threads, options.rounds, options.flags, options.tasks
    ):
        print(
            f"| {row.task.name} | {row.generated} | {row.accepted} of {row.drafted} "
            f"| {spread(row.plain, 1)} | {spread(row.drafting, 1)} | {spread(row.ratios, 2)} |"
        )


if __name__ == "__main__":
    main()
