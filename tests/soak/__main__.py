"""Tries random cases of each kind in turn, and counts what came of them. `make fuzz` runs this."""

import argparse
import hashlib
import math
import random
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.soak import mutation
from tests.soak.kinds import KINDS, Seeded
from tests.soak.turns import FAILED, Case, take_turn

COMMAND = "python -m tests.soak"


def arguments(words):
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="KIND", help=f"some of {', '.join(KINDS)}; by default all")
    add("--seconds", type=float, help="stop after so long; by default 600, without --cases")
    add("--cases", type=int, help="stop after so many cases of each kind")
    add("--seed", type=int, default=random.getrandbits(31), help="by default a new one")
    add("--turn", type=float, default=60, help="seconds for one kind in one process")
    add("--failures", type=Path, default=Path("build/fuzz"), help="the folder for reports")
    add("--replay", metavar="CASE", help="run one case: KIND:TARGET:SEED, or KIND:FILE")
    given = parser.parse_args(words)
    if unknown := set(given.kinds) - set(KINDS):
        parser.error(f"there is no kind {unknown.pop()}")
    given.seconds = given.seconds or (math.inf if given.cases else 600)
    given.cases, given.kinds = given.cases or math.inf, given.kinds or [*KINDS]
    return given


def replay(spelled):
    kind, rest = spelled.split(":", 1)
    if isinstance(KINDS[kind], Seeded):
        target, seed = rest.split(":")
        return Case(kind, target, int(seed)).run()
    return Case(kind, "", Path(rest).read_bytes()).run()


def report(outcome, folder):
    kind, target, input = outcome.case
    folder.mkdir(parents=True, exist_ok=True)
    stem = folder / f"{kind}-{input if target else hashlib.sha256(input).hexdigest()[:12]}"
    if not target:
        stem.write_bytes(input)
    command = f"{COMMAND} --replay {kind}:{f'{target}:{input}' if target else stem}"
    text = f"{command}\n{outcome.details}".encode(errors="backslashreplace")
    stem.with_suffix(".txt").write_bytes(text)
    print(
        f"{FAILED} {text.splitlines()[-1][:120].decode(errors='replace')}\n  {command}", flush=True
    )


def soak(given, counts):
    end, done = time.monotonic() + given.seconds, Counter()
    turn = min(given.turn, given.seconds / len(given.kinds))
    while kinds := [each for each in given.kinds if done[each] < given.cases]:
        for kind in kinds:
            if (left := end - time.monotonic()) <= 0:
                return
            seed, cases = given.seed + done[kind], given.cases - done[kind]
            for outcome in take_turn(kind, seed, min(turn, left), cases):
                done[kind] += 1
                counts[kind, outcome.case.target][outcome.word] += 1
                if outcome.word == FAILED:
                    report(outcome, given.failures)
            print(f"{kind}: {done[kind]:,} so far", flush=True)


def main(words):
    given, counts = arguments(words), defaultdict(Counter)
    if given.replay:
        print(replay(given.replay))
        return 0
    print(f"--seed {given.seed}", flush=True)
    mutation.written_functions()  # Once, for all children.
    try:
        soak(given, counts)
    except KeyboardInterrupt:
        return 130
    finally:
        for (kind, target), words in sorted(counts.items()):
            listed = ", ".join(f"{count:,} {word}" for word, count in words.most_common())
            print(f"{kind:<12} {target:<12} {words.total():>7,}  {listed}")
        total = sum(counts.values(), Counter())
        print(f"{total.total():,} cases, {total[FAILED]:,} failed")
    return int(total[FAILED] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
