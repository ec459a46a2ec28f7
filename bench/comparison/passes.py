"""Prefill and decode of one model, by `lathe bench` and `llama-bench`."""

import sys
from dataclasses import dataclass, replace
from typing import Any

from comparison.engines import IK, Setup
from comparison.results import PHASES, Figure
from comparison.session import Files, Session, report

# A trial is one run, so the runner-up goes on too if it comes this close.
CLOSE = 0.85
# A peer may do somewhat less work than lathe, and the ceiling drifts. Beyond this it does none.
MOST_OVER_CEILING = 1.5

# Each setup's results in the phases that it was tried in.
Trials = dict[Setup, dict[str, Any]]


def speeds(trials: Trials, phase: str) -> dict[Setup, float]:
    return {setup: tests[phase]["avg_ts"] for setup, tests in trials.items() if phase in tests}


def finalists(rates: dict[Setup, float]) -> list[Setup]:
    ranked = sorted(rates, key=rates.__getitem__, reverse=True)
    return [setup for setup in ranked[:2] if rates[setup] >= CLOSE * rates[ranked[0]]]


def run_once(setup: Setup, sizes: dict[str, int], label: str = "") -> dict[str, Any]:
    tests = setup.bench(sizes.get("prefill", 0), sizes.get("decode", 0))
    report(f"{setup}{label}", {phase: test["avg_ts"] for phase, test in tests.items()})
    return tests


def choose_flags(
    setups: list[Setup], sizes: dict[str, int], varies_attention: bool
) -> tuple[dict[str, list[Setup]], Trials]:
    """The setups that go on to each phase's rounds.

    Trials have the full lengths, since a shorter prompt ranks the engines differently.
    """
    trials = {setup: run_once(setup, sizes, " (trial)") for setup in setups}
    chosen = {phase: finalists(speeds(trials, phase)) for phase in PHASES}
    # This one usually decodes fastest, so one slow moment must not rule it out.
    favourites = [setup for setup in setups if setup.engine == IK and setup.repacks]
    chosen["decode"] = list(dict.fromkeys([*chosen["decode"], *favourites]))
    if not varies_attention:
        return chosen, trials
    for leader in dict.fromkeys(chosen[phase][0] for phase in PHASES):
        led = {phase: size for phase, size in sizes.items() if chosen[phase][0] == leader}
        plain = leader.without_flash_attention()
        trials[plain] = run_once(plain, led, " (trial)")
        for phase in led:
            rates = speeds(trials, phase)
            # On a near tie the default stays, or noise would choose.
            if CLOSE * rates[plain] > rates[leader]:
                chosen[phase].append(plain)
    return chosen, trials


def require_real_work(figure: Figure) -> None:
    rival = figure.best_rival
    if rival.median > MOST_OVER_CEILING * max(figure.ceilings):
        raise SystemExit(
            f"{rival.engine} reports a {figure.phase} of {rival.median:.1f} tokens a second, and this "
            f"machine's ceiling is {max(figure.ceilings):.1f}. Check that it supports the file."
        )


def try_openvino(setup: Setup, sizes: dict[str, int]) -> dict[str, Any] | None:
    """OpenVINO reads only some families and types, and which is found by trying."""
    try:
        return run_once(setup, sizes, " (trial)")
    except SystemExit as refusal:
        print(f"  {setup} is left out: {str(refusal).splitlines()[-1]}", file=sys.stderr)
        return None


@dataclass(frozen=True)
class Passes:
    title: str
    files: Files
    generated: int
    # lathe's budget for weights, which leaves the experts in their file. The peers then map too.
    budget: str | None = None
    varies_attention: bool = True  # whether the leading peer is also tried without flash attention
    programs = ("llama-bench",)

    def sizes(self, session: Session) -> dict[str, int]:
        return {"prefill": session.tokens(session.prompt), "decode": session.tokens(self.generated)}

    def method(self, session: Session) -> str:
        return "bench -p {prefill} -n {decode}".format_map(self.sizes(session))

    def measure(self, session: Session) -> list[Figure]:
        sizes = self.sizes(session)
        ours, rivals = session.ours(self.files), session.rivals(self.files)
        if self.budget is not None:
            ours = replace(ours, extra=("--weights-budget", self.budget))
            rivals = [setup for setup in rivals if not setup.repacks]
        trials: Trials = {}
        if session.tries_everything:
            chosen = dict.fromkeys(PHASES, rivals)
        else:
            chosen, trials = choose_flags(rivals, sizes, self.varies_attention)
        openvino = session.openvino(self.files) if self.budget is None else None
        if openvino is not None and (tests := try_openvino(openvino, sizes)):
            trials[openvino] = tests
            for phase in PHASES:
                if openvino in finalists(speeds(trials, phase)) or session.tries_everything:
                    chosen[phase] = [*chosen[phase], openvino]
        first_round = dict(trials)

        def run(setup: Setup) -> dict[str, Any]:
            if setup in first_round:
                return first_round.pop(setup)
            entered = [phase for phase in PHASES if setup == ours or setup in chosen[phase]]
            return run_once(setup, {phase: sizes[phase] for phase in entered})

        entrants = list(dict.fromkeys([ours, *chosen["prefill"], *chosen["decode"]]))
        runs = session.take_turns(entrants, run)

        def column(setup: Setup, phase: str, key: str = "avg_ts") -> list[float]:
            return [tests[phase][key] for tests in runs[setup]]

        figures = [
            Figure(
                phase,
                ours.series(column(ours, phase)),
                [setup.series(column(setup, phase)) for setup in chosen[phase]],
                trials=[setup.series([rate]) for setup, rate in speeds(trials, phase).items()],
                ceilings=column(ours, phase, "ceiling_ts"),
            )
            for phase in PHASES
        ]
        for figure in figures:
            require_real_work(figure)
        return figures


@dataclass(frozen=True)
class FewRows:
    """llama-bench cannot ask for every row's logits, so lathe is set against itself."""

    title: str
    files: Files
    rows: int = 4
    generated: int = 64
    programs = ()

    def count(self, session: Session) -> int:
        return max(session.tokens(self.generated) // self.rows, 1) * self.rows

    def method(self, session: Session) -> str:
        return f"bench -n {self.count(session)}, with --rows {self.rows} and --rows 1"

    def measure(self, session: Session) -> list[Figure]:
        ours = session.ours(self.files)
        setups = [replace(ours, extra=("--rows", str(rows))) for rows in (self.rows, 1)]
        sizes = {"decode": self.count(session)}
        runs = session.take_turns(setups, lambda setup: run_once(setup, sizes)["decode"])
        few, one = (setup.series([test["avg_ts"] for test in runs[setup]]) for setup in setups)
        return [Figure("decode", few, [one], ceilings=[t["ceiling_ts"] for t in runs[setups[0]]])]
