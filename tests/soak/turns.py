"""Runs one kind for a while in a child process, which a case may crash or hang."""

import gc
import io
import itertools
import os
import pickle
import random
import signal
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stdout, suppress
from types import FunctionType
from typing import NamedTuple

from lanefold.llvm.child import CrashError, in_child
from tests.soak.kinds import KINDS, Seeded

FAILED = "FAILED"
_HANG_SECONDS = 120  # For one case. Processor time would leave out LLVM's child process.


class Case(NamedTuple):
    """`input` is a seed, or else bytes."""

    kind: str
    target: str
    input: int | bytes

    def run(self):
        kind = KINDS[self.kind]
        return kind.run(self.target, self.input) if self.target else kind.check(self.input)


class Outcome(NamedTuple):
    case: Case
    word: str
    details: str = ""


class _Turn:
    """Each case goes into the journal before it runs, so that a crash is laid at its door."""

    def __init__(self, journal, seconds, cases):
        self.journal, self.seconds, self.cases = journal, seconds, cases
        self.start = time.monotonic()

    @property
    def is_over(self):
        return self.cases <= 0 or time.monotonic() > self.start + self.seconds

    def attempt(self, case):
        self.journal.write(pickle.dumps(case))
        signal.setitimer(signal.ITIMER_REAL, _HANG_SECONDS)
        with redirect_stdout(io.StringIO()) as printed:
            try:
                outcome = Outcome(case, case.run())
            except Exception:
                outcome = Outcome(case, FAILED, printed.getvalue() + traceback.format_exc())
        self.journal.write(pickle.dumps(outcome))
        self.cases -= 1

    def seeded(self, name, seeds):
        targets = KINDS[name].targets
        for seed in seeds:
            self.attempt(Case(name, targets[seed % len(targets)], seed))
            if self.is_over:
                break

    def guided(self, name, seed):
        import atheris

        kind, rng = KINDS[name], random.Random(seed)
        for each in gc.get_objects():
            if type(each) is FunctionType and str(each.__module__).startswith((*kind.MODULES,)):
                atheris.instrument_func(each)

        def attempt(data):
            self.attempt(Case(name, "", data))
            if self.is_over:
                os._exit(0)  # libFuzzer never returns.

        def mutate(data, most, _):
            vary = rng.choice([kind.vary] * 4 + [lambda *_: kind.example(rng), None])
            return (vary(rng, data) if vary else atheris.Mutate(data, most))[:most]

        options = [f"-seed={seed % 2**31 + 1}", "-max_len=30000", "-len_control=0", "-timeout=0"]
        options += ["-handle_int=0", "-handle_segv=0", "-handle_abrt=0", "-rss_limit_mb=0"]
        atheris.Setup([sys.argv[0], *options], attempt, custom_mutator=mutate)
        self.start = time.monotonic()
        atheris.Fuzz()


def take_turn(name, seed, seconds, cases):
    """The outcomes of up to so many cases. Seeded ones count up from `seed`."""

    def work():
        turn = _Turn(journal, seconds, cases)
        if isinstance(KINDS[name], Seeded):
            turn.seeded(name, itertools.count(seed))
        else:
            turn.guided(name, seed)

    with tempfile.TemporaryFile(buffering=0) as journal:
        ending = "the process ended"
        try:
            in_child(work)
        except CrashError as error:
            ending = str(error)[-2000:]
        except EOFError:  # It left without an answer, as under libFuzzer it must.
            pass
        journal.seek(0)
        entries = []
        with suppress(EOFError), io.BytesIO(journal.read()) as stream:
            while True:
                entries.append(pickle.load(stream))
    if not entries:
        raise RuntimeError(f"{name} did not start: {ending}")
    outcomes = entries[1::2]
    return [*outcomes, Outcome(entries[-1], FAILED, ending)] if len(entries) % 2 else outcomes
