"""Waits for a model to load, and shows how far it has come."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from lathe import _native
from lathe._native import Handle, checked, library

Report: TypeAlias = Callable[[str, int, int], None]

# Seconds for which a stage shows no bar, so that a quick load is silent.
_QUIET_TIME = 1


@contextlib.contextmanager
def _bars() -> Iterator[Report]:
    # In a notebook this import loads its widgets.
    from tqdm.auto import tqdm

    bar: Any = None

    def report(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None or (bar.desc, bar.total) != (stage, total):
            if bar is not None:
                bar.close()
            is_bytes = stage != "loading"
            bar = tqdm(
                desc=stage,
                total=total,
                initial=done,
                unit="B" if is_bytes else " layers",
                unit_scale=is_bytes,
                delay=_QUIET_TIME,
                leave=False,
            )
        bar.update(done - bar.n)

    try:
        yield report
    finally:
        if bar is not None:
            bar.close()


def wait_until_loaded(model: Handle, progress: bool | Report) -> None:
    with contextlib.ExitStack() as stack:
        report = stack.enter_context(_bars()) if progress is True else progress
        state, reported, status = _native.Progress(), None, _native.PENDING
        while status == _native.PENDING:
            status = checked(library.lathe_wait(model, _native.POLL_MS, state))
            now = (state.stage.decode(), state.done, state.total)
            if report and state.stage and now != reported:
                report(*now)
                reported = now
