"""What became of each task, as a line of JSON, and the table that sums those up."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agent_tasks.tasks import QUESTIONS, TASKS


@dataclass
class Outcome:
    task: str
    answer: str | None = None  # none if the agent gave up
    error: str | None = None
    calls: list[list[str]] = field(default_factory=list)  # of each reply that has any
    texts: list[str] = field(default_factory=list)  # of all replies

    def is_finished(self) -> bool:
        task = next(task for task in TASKS if task.name == self.task)
        return self.answer is not None and task.is_answered_by(self.answer)

    def ends_in_loop(self) -> bool:
        """Its last reply repeats an earlier one, or repeats a call within itself."""
        if self.answer is not None or not self.calls:
            return False
        *earlier, last = self.calls
        return last in earlier or len(set(last)) < len(last)

    def leaks_tags(self) -> bool:
        return any(re.search(r"</?tool_(call|response)", text) for text in self.texts)

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            file.write(json.dumps(asdict(self)) + "\n")


def read_outcomes(path: Path) -> list[Outcome]:
    lines = path.read_text().splitlines() if path.exists() else []
    return [Outcome(**json.loads(line)) for line in lines if line.strip()]


def table(runs: dict[str, list[Outcome]]) -> str:
    rows = [["Run", "Finished", *map(str.title, QUESTIONS), "Loops", "Leaks"]]
    rows.append(["---"] * len(rows[0]))
    for name, outcomes in runs.items():
        finished = [outcome.task.partition("-")[0] for outcome in outcomes if outcome.is_finished()]
        counts = [finished.count(kind) for kind in QUESTIONS]
        counts += [sum(map(Outcome.ends_in_loop, outcomes)), sum(map(Outcome.leaks_tags, outcomes))]
        rows.append([name, f"{len(finished)} of {len(outcomes)}", *map(str, counts)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
