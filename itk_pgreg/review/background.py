"""Bringing a result's tables up to date after hand work, in a process of its own, so that the page never waits."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from itk_pgreg.api.atlas import reporter
from itk_pgreg.errors import InputError, cause_of
from itk_pgreg.io.folder import FolderHeld, in_background
from itk_pgreg.review.overview import Overview
from itk_pgreg.study.publishing import basis_of
from itk_pgreg.study.study import Study

TICK = 0.25
QUIET, PATIENCE = 1.5, 30.0
"""A round starts after so many seconds without a change, or once the first change has waited this long."""
RETRY = 5.0
"""Seconds until a round that met a problem is tried again."""


@dataclass
class Outcome:
    """Of one round. The `overview` is None if it is as before, and `told` are conflicts with edits in the tables."""

    overview: Overview | None = None
    problem: str = ""
    told: list[str] = field(default_factory=list)


class _Rounds:
    def __init__(self, folder: Path) -> None:
        self.folder, self.basis = folder, object()

    def __call__(self) -> Outcome:
        outcome = Outcome()
        try:
            study = Study.open(self.folder, reporter)
            try:
                with in_background(self.folder), study.changing() as session:
                    pass
                report = session.report()
                outcome.told = report.conflicts + report.notes
            except FolderHeld:
                outcome.problem = "another command is writing to the result; they will follow when it is done"
            except (InputError, OSError) as error:
                outcome.problem = cause_of(error)
            marked = study.recorded
            basis = study.info["model"], len(marked.changes), len(marked.rows), marked.published.after, basis_of(marked)
            if basis != self.basis:
                outcome.overview, self.basis = Overview.of(marked), basis
        except (InputError, OSError) as error:
            outcome.problem = cause_of(error)
        return outcome


def _work(folder: Path, pipe: Any) -> None:
    """The pipe closes when the server ends, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C goes to the whole group, and the last round comes after it
    if hasattr(os, "nice"):
        os.nice(10)
    rounds = _Rounds(folder)
    with suppress(EOFError, ConnectionError):
        while pipe.recv():
            pipe.send(rounds())


class Background:
    """Starts a round whenever what `look` returns has changed, and hands each new overview to `take`."""

    def __init__(self, folder: Path, look: Callable[[], object], take: Callable[[Overview], None]) -> None:
        self._folder, self._look, self._take = folder, look, take
        self.problem, self.told = "", list[str]()
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._process: Any = None
        self._pipe: Any = None

    def start(self) -> None:
        self._thread.start()

    def finish(self, is_behind: Callable[[], bool]) -> None:
        self._stop.set()
        try:
            if is_behind():
                self._thread.join()
            if is_behind():
                self._round()
        finally:
            self._end_process()  # which loses nothing, whatever it is doing

    def _watch(self) -> None:
        done = seen = object()
        changed = waiting_since = ended = time.monotonic()
        while not self._stop.wait(TICK):
            now = time.monotonic()
            if (state := self._look()) != seen:
                waiting_since = now if seen == done else waiting_since
                seen, changed = state, now
            is_due = seen != done and (now - changed > QUIET or now - waiting_since > PATIENCE)
            if is_due or (self.problem and now - ended > RETRY):
                self._round()
                done, ended = seen, time.monotonic()

    def _round(self) -> None:
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_work, args=(self._folder, theirs), daemon=True)
            process.start()
            theirs.close()
            self._process = process
        try:
            self._pipe.send(True)
            outcome = self._pipe.recv()
        except EOFError, OSError:
            outcome = Outcome(problem="" if self._stop.is_set() else "the work on them stopped; pgreg mark says why")
            self._end_process()
        self.problem, self.told = outcome.problem, outcome.told or self.told
        if outcome.overview:
            self._take(outcome.overview)

    def _end_process(self) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            process.join()
