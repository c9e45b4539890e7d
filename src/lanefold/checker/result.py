"""What `check` answers."""

from __future__ import annotations

from dataclasses import dataclass

from lanefold.proof.refinement import Verdict


@dataclass(frozen=True)
class Counterexample:
    """On these `inputs` and this initial `memory`, the sides give `source` and `target`."""

    inputs: dict[str, str]
    memory: dict[str, str]
    source: str
    target: str

    def __str__(self) -> str:
        rows = [*self.inputs.items(), *((f"bytes at {at}", b) for at, b in self.memory.items())]
        lines = [f"{name} = {value}" for name, value in rows]
        return "\n".join(
            f"  {line}" for line in [*lines, f"source: {self.source}", f"target: {self.target}"]
        )


@dataclass(frozen=True)
class Result:
    """`reason` says what differs if it is refuted, and what stood in the way if it is undecided."""

    name: str
    verdict: Verdict
    reason: str = ""
    counterexample: Counterexample | None = None

    def __str__(self) -> str:
        head = ": ".join(filter(None, [self.name, self.verdict, self.reason]))
        return f"{head}\n{self.counterexample}" if self.counterexample else head
