"""From a user's LLVM IR to better IR, assembly or an object."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from lanefold import targets
from lanefold.errors import Error, UnsupportedError
from lanefold.garbage import collected_seldom
from lanefold.llvm import codegen, source
from lanefold.llvm.child import CrashError, in_child
from lanefold.llvm.cpu import architecture_of, convention_of
from lanefold.llvm.syntax import Module
from lanefold.opt.machines import Machines
from lanefold.opt.module import optimize_module
from lanefold.opt.passes import PASSES
from lanefold.rewrite.rule import BaseRule
from lanefold.rules.options import Given, parse
from lanefold.targets.catalog import target_for, words_for

T = TypeVar("T")


@collected_seldom()
def optimize(
    ir_text: str | bytes,
    target: str | None = None,
    passes: str | Iterable[str] | None = None,
    options: Given = None,
) -> str:
    """The module, which is LLVM IR as text or bitcode, with its vector code improved.

    target   one of `lanefold targets`; by default the module's own, or else this machine
    passes   some of algebraic, vector, fixed-point, late and select; by default all
    options  lowerings that override the target's: `["lower_sub", "no-lower_ffma"]`, or a dict
    """
    return Optimized(ir_text, "<string>", target, passes, options=options).llvm()


def _chosen(passes: str | Iterable[str] | None) -> list[str]:
    if passes is None:
        return list(PASSES)
    names = passes.replace(",", " ").split() if isinstance(passes, str) else list(passes)
    for name in names:
        if name not in PASSES:
            raise Error(f"unknown pass {name!r}; the passes are {', '.join(PASSES)}")
    return [name for name in PASSES if name in names]


class Optimized:
    """A module after the passes. `notes` are what its author should hear.

    For `machine_code`, it is read with the data layout of the machine, as `llc` would read it.
    A GPU's then goes through LLVM's middle end first, unless passes or rules are given.
    """

    def __init__(
        self,
        data: str | bytes,
        name: str,
        target: str | None = None,
        passes: str | Iterable[str] | None = None,
        rules: Sequence[BaseRule] = (),
        options: Given = None,
        *,
        machine_code: bool = False,
    ) -> None:
        is_whole = passes is None and not rules
        wanted, passes = None if target is None else targets.cpu(target), _chosen(passes)
        needs = (need for rule in rules for each in rule.alternatives for need in each)
        overrides = parse(options, {need.removeprefix("!") for need in needs})
        self._name, self.notes = name, list[str]()
        module = source.read(data, name)
        machines = self._machines = Machines(module, wanted)
        if machine_code or (module.triple and machines.changes_architecture):
            if module.triple not in ("", machines.triple):
                self.notes.append(f"it was made for {module.triple}, not {machines.triple}")
            module = source.read(data, name, machines.triple)
        if machine_code and is_whole and convention_of(machines.triple).middle_end:
            text = machines.told(module, machines.choices)
            module = Module(self._in_llvm(codegen.like_opt, text))
            machines = self._machines = Machines(module, wanted)
        self._before = module
        self.outcome = optimize_module(
            module,
            lambda function: target_for(machines.usable(function), overrides),
            passes,
            rules,
            overrides,
            lambda function: words_for(machines.usable(function)),
        )
        if skipped := self.outcome.skipped:
            self.notes.append(
                f"left alone because of `optnone`: {_some(skipped)}. Compile with -O1 or more,"
                " or with -Xclang -disable-O0-optnone."
            )
        if beyond := machines.beyond_target():
            self.notes.append(
                f"compiled for more than {target} has, which the module may need: {_some(beyond)}"
            )

    @property
    def cpu(self) -> str:
        """The name of the module's CPU, or else its triple."""
        return self._machines.module_cpu[0] or self._machines.triple

    def llvm(self) -> str:
        after = Module(self.outcome.text)
        return self._verified(
            self._machines.told(after, self._machines.to_tell(self._before, after))
        )

    def machine_code(self, *, as_object: bool) -> bytes:
        machines, module = self._machines, Module(self.outcome.text)
        if architecture_of(machines.triple) == "amdgcn":
            from lanefold.opt.amdgpu_faults import mended  # No other target needs it.

            module = mended(module, machines.usable)
        text = self._verified(machines.told(module, machines.choices))
        return self._in_llvm(functools.partial(codegen.like_llc, as_object=as_object), text)

    def _in_llvm(self, tool: Callable[[str, str, str, Sequence[str]], T], text: str) -> T:
        machines = self._machines
        cpu, switches = machines.module_cpu
        try:
            return in_child(lambda: tool(text, machines.triple, cpu, switches))
        except (CrashError, RuntimeError, UnicodeError) as error:
            machine = f"{cpu} ({machines.triple})" if cpu else machines.triple
            raise UnsupportedError(
                f"{self._name}: LLVM cannot generate code for {machine}: {error}"
            ) from None

    def _verified(self, text: str) -> str:
        try:
            return source.verified(text, "the result")
        except Error as error:
            raise Error(f"{self._name}: a fault in lanefold made invalid IR: {error}") from None


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
