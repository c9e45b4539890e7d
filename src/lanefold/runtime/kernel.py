"""`lanefold.compile`: a function as an object file, for any target."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanefold import targets
from lanefold.errors import Error
from lanefold.ir.journal import recording
from lanefold.llvm import codegen
from lanefold.rules.options import Given
from lanefold.runtime import header
from lanefold.runtime.call import OUT, Call, deliver, name_of, place_of, signature_of
from lanefold.runtime.jit import settings_of
from lanefold.runtime.residence import any_on_device
from lanefold.runtime.selfcheck import self_check
from lanefold.runtime.specialization import Array, Settings, Specialization, compiling

if TYPE_CHECKING:
    from lanefold.report.explanation import Explanation
    from lanefold.runtime.cuda.calls import Caller


class Kernel:
    """A compiled function. `object` exports it as the C function `name`, which `header` declares.
    For a GPU, `object` has kernels, and `header` defines that function, which launches them.

    `native` says whether this machine can run that code.
    """

    def __init__(self, call: Call, settings: Settings) -> None:
        self.name = header.identifier(name_of(call.function))
        self.target = settings.target
        cpu = targets.cpu(self.target)
        self.native = cpu.runs_here
        self._function, self._given = call.function, set(call.slots)
        with compiling:
            with recording() as self._journal:
                self._code = Specialization(call, cpu, self.name, settings, frozen=True)
            if self.native:
                self_check(self._code, call)
        self.llvm: str = self._code.llvm
        self.object: bytes = self._code.object
        if self._code.launches:
            from lanefold.runtime.launcher import launch_header

            self.header: str = launch_header(self.name, self._code)
        else:
            self.header = header.header(self.name, self._code)

    @functools.cached_property
    def asm(self) -> str:
        if self._code.cpu.convention.is_ptx:
            return self.object.rstrip(b"\0").decode()
        return codegen.assembly(self.llvm, self._code.cpu)

    def explain(self) -> Explanation:
        """A str with a line for each loop nest: what it writes, and whether it runs in vectors or
        why not. Then come arithmetic that can wrap, and what keeps the kernel from going faster.

        A notebook shows it as a page with every pass. `.html` is that page, and `.save` writes it.
        """
        from lanefold.report.explanation import Explanation
        from lanefold.report.kernels import add_code, kernel_report

        target = self._code.cpu.name if self.target == targets.NATIVE else self.target
        with compiling:
            report = kernel_report(self._journal, self._code.plan, target)

        def html() -> str:
            from lanefold.report.page import page

            with compiling:
                add_code(report, self._journal, self.asm, self.llvm, self._code.cpu)
                return page(report)

        return Explanation(str(report), html)

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the object's code if it is native, and else evaluates the selected instructions.
        Given arrays on a CUDA device, it launches the object's kernels.

        It takes the same parameters as were given to `compile`, and `out=`.
        """
        out = None if OUT in signature_of(self._function).parameters else kwargs.pop(OUT, None)
        if any_on_device(args, kwargs, out):
            return self._on_device(args, kwargs, out)
        call = Call(self._function, args, kwargs)
        result = self._code.run(call, self._results(call))
        return deliver(self._function, result, (*args, *kwargs.values()), out)

    @functools.cached_property
    def _on_device(self) -> Caller:
        from lanefold.runtime.cuda.calls import Caller

        def fitting(call: Call, _: object) -> Specialization:
            self._results(call)
            return self._code

        return Caller(self._function, fitting)

    def _results(self, call: Call) -> list[Array]:
        """Empty ones, if the arguments fit."""
        code = self._code
        fits = set(call.slots) == self._given and code.has_types(call.arguments)
        results = code.allocate(call.arguments) if fits else None
        if results is None:
            if fits:
                call.in_numpy(call.arguments)  # If NumPy rejects the shapes too, it says why.
            expected = [
                f"{name}: {header.describe(code.parameters[name])}"
                if name in code.parameters
                else f"{name} as it was given"
                for name in code.types
                if name in self._given
            ]
            raise Error(
                f"{place_of(self._function)}: these arguments do not fit the compiled kernel\n"
                f"    it takes {', '.join(expected)}\n"
                "Sizes and numbers that the function branches or loops on are compiled in too. "
                "Compile it again for these arguments."
            )
        return results

    def __repr__(self) -> str:
        return f"<lanefold.Kernel {self.name} for {self.target}>"


def compile(
    function: Callable[..., Any],
    /,
    *args: Any,
    target: str | None = None,
    fastmath: bool | None = None,
    options: Given = None,
    **kwargs: Any,
) -> Kernel:
    """Compiles a NumPy function for arguments like these.

    The examples give dtypes, ranks and the small extents that are compiled in; other extents, and
    numbers, stay run-time values. Captured values and unmentioned defaults are compiled in.
    `target` and `fastmath` default to those of a jitted function, or else to "native" and False.
    For examples on a CUDA device, "native" is that GPU.
    `options` are as for `jit`, and add to a jitted function's.
    """
    function, settings = settings_of(function, target, fastmath, options)
    if not any_on_device(args, kwargs):
        return Kernel(Call(function, args, kwargs), settings)
    from lanefold.runtime.cuda.calls import example_call

    call, gpu = example_call(function, args, kwargs)
    is_native = settings.target == targets.NATIVE
    return Kernel(call, settings._replace(target=gpu.cpu.name) if is_native else settings)
