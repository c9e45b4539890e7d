"""Which CPU each function of a module is for, and how LLVM is told."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from lanefold.llvm.cpu import Cpu, architecture_of, host, host_switches, system_of
from lanefold.llvm.syntax import Function, Module
from lanefold.llvm.tokens import NAME
from lanefold.targets import FAMILIES
from lanefold.targets.family import Family

# What only some CPUs of an architecture can compile.
_BOUND_TO_CPU = re.compile(r'@llvm\.(?:x86|aarch64|hexagon|amdgcn|nvvm)\.| asm [ a-z]*"|<vscale x ')
_UNDER_512 = {str(bits) for bits in range(512)}
_NARROW_HVX = "+hvx-length64b"
_BEFORE_ATTRIBUTES = re.compile(r"(?:(?:local_)?unnamed_addr ?)?(?:addrspace\(\d+\) ?)?(?:#\d+)?")


class Choice(NamedTuple):
    """A function's `target-cpu` and `target-features`."""

    cpu: str
    switches: tuple[str, ...]

    @classmethod
    def of(cls, function: Function) -> Choice:
        switches = function.attributes.get("target-features", "").split(",")
        return cls(function.attributes.get("target-cpu", ""), tuple(filter(None, switches)))


class Machines:
    """`wanted` is the user's target, if any. `choices` has each defined function, by name."""

    def __init__(self, module: Module, wanted: Cpu | None) -> None:
        self._own = {each.name: Choice.of(each) for each in module.functions if each.blocks}
        self._triple = module.triple or _triple_for(self._own.values()) or (wanted or host()).triple
        if not wanted and not module.triple and not any(map(any, self._own.values())):
            wanted = host()
        self._wanted = wanted
        self.triple = wanted.triple if wanted and not self._suits(wanted) else self._triple
        self.changes_architecture = architecture_of(self.triple) != architecture_of(self._triple)
        self._family = FAMILIES.get(architecture_of(self.triple))
        self._is_bound = bool(wanted and _BOUND_TO_CPU.search(str(module)))
        self.choices = {name: self._choose(own) for name, own in self._own.items()}

    def _suits(self, wanted: Cpu) -> bool:
        """Whether the module's triple is a variant of the target's, such as Android's."""
        if wanted.names_system:
            is_variant = system_of(self._triple) == wanted.system
        else:
            is_apple = all("apple" in each for each in (self._triple, wanted.triple))
            is_variant = is_apple or "linux" in self._triple
        return is_variant and architecture_of(self._triple) == wanted.architecture

    def _choose(self, own: Choice) -> Choice:
        wanted, family = self._wanted, self._family
        if not wanted:
            return own
        asked = Choice(wanted.name, host_switches() if wanted is host() else _enabling(wanted))
        if self.changes_architecture or not family:
            return asked
        if not (self._is_bound or family.optional):
            modes = (each for each in own.switches if re.fullmatch(family.modes, each))
            return Choice(asked.cpu, (*asked.switches, *modes))
        # The code may need what it was compiled for, so the target can only add to that.
        if own.cpu not in ("", "generic") and not (
            own.cpu in family.features and family.features[own.cpu] <= wanted.features
        ):
            asked = Choice(own.cpu, _enabling(wanted))
        clash = "+hvx-length128b" if _NARROW_HVX in own.switches else ""
        return Choice(
            asked.cpu, (*(each for each in asked.switches if each != clash), *own.switches)
        )

    @property
    def module_cpu(self) -> Choice:
        """For what belongs to no function, such as an object's header."""
        if self._wanted:
            return Choice(self._wanted.name, _enabling(self._wanted))
        first = next(iter(self.choices.values()), Choice("", ()))
        return Choice(first.cpu, ())

    def usable(self, function: Function) -> Cpu:
        """The CPU with the features that both the function's code generation and `wanted` have."""
        choice, family = self.choices[function.name], self._family
        features = _selectable(family, choice, function) if family else frozenset()
        if self._wanted:
            features &= self._wanted.features
        return Cpu(choice.cpu, self.triple, features)

    def beyond_target(self) -> list[str]:
        """The functions that keep features which the user's target lacks."""
        wanted, family = self._wanted, self._family
        if not wanted or not family:
            return []
        lacking = family.known - wanted.features
        return [name for name, own in self.choices.items() if family.resolve(*own) & lacking]

    def to_tell(self, before: Module, after: Module) -> set[str]:
        """The functions whose attributes must change if someone else is to compile `after`."""
        names = {name for name, own in self._own.items() if any(own)}
        old = {each.name: str(each) for each in before.functions}
        bodies = {each.name: str(each) for each in after.functions if each.blocks}
        selected = {
            n for n, text in bodies.items() if text != old[n] and _BOUND_TO_CPU.search(text)
        }
        if selected - names:
            # Vectors are passed in the widest registers, on which both sides must agree.
            takes_vectors = {n for n, text in bodies.items() if "<" in text.partition("\n")[0]}
            for name, text in bodies.items():
                if callees := takes_vectors & {*re.findall(f"@{NAME}", text.partition("\n")[2])}:
                    names |= {name, *callees}
        return names | selected

    def told(self, module: Module, names: Collection[str]) -> str:
        """The module, with its choice in the attributes of each of these functions."""
        text = str(module)
        first = 1 + max(map(int, re.findall(r"(?m)^attributes #(\d+)", text)), default=-1)
        groups: dict[str, int] = {}
        items = []
        for item in module.items:
            items.append(str(item))
            if isinstance(item, str) or not item.blocks or item.name not in names:
                continue
            choice, own = self.choices[item.name], self._own[item.name]
            if choice == own:
                continue
            values = {"target-cpu": choice.cpu}
            if choice.switches or own.switches:
                values["target-features"] = ",".join(choice.switches)
            if "tune-cpu" in item.attributes and choice.cpu != own.cpu:
                values["tune-cpu"] = choice.cpu
            group = " ".join(f'"{key}"="{value}"' for key, value in values.items())
            number = groups.setdefault(group, first + len(groups))
            items[-1] = _with_group(item, number) + items[-1][len(item.heading) :]
        return "\n".join(
            [*items, *(f"attributes #{n} = {{ {each} }}" for each, n in groups.items())]
        )


def _triple_for(choices: Collection[Choice]) -> str:
    """That of a module which states none, if its functions' attributes tell."""
    named = {word for cpu, switches in choices for word in (cpu, *(each[1:] for each in switches))}
    for name, family in FAMILIES.items():
        if named & {*family.features, *family.known}:
            return host().triple if name == host().architecture else family.triple
    return ""


def _enabling(cpu: Cpu) -> tuple[str, ...]:
    family = FAMILIES.get(cpu.architecture)
    return tuple(f"+{each}" for each in sorted(cpu.features)) if family and family.optional else ()


def _selectable(family: Family, choice: Choice, function: Function) -> frozenset[str]:
    features, attributes = family.resolve(*choice), function.attributes
    if (
        {"+soft-float", _NARROW_HVX} & {*choice.switches}
        or attributes.get("use-soft-float") == "true"
        or function.module.datalayout.startswith("E")  # Our instructions are little-endian.
        or any(key.startswith("aarch64_pstate_sm") for key in attributes)  # No NEON there.
    ):
        return frozenset()
    # Where this is less than 512, LLVM may have no 512-bit registers even with AVX-512.
    if attributes.get("min-legal-vector-width") in _UNDER_512:
        return frozenset(each for each in features if not each.startswith("avx512"))
    return features


def _with_group(function: Function, number: int) -> str:
    """Its heading, with one more group of attributes, which overrides the first."""
    after = function.signature.after
    start = len(function.heading.removesuffix("{").rstrip()) - len(after)
    found = _BEFORE_ATTRIBUTES.match(after)
    assert found
    at = start + found.end()
    return f"{function.heading[:at]} #{number} {function.heading[at:]}"
