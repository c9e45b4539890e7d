"""Turns LLVM IR into assembly, an object, or code in this process, by LLVM's back end."""

from __future__ import annotations

import functools
import re
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from llvmlite import binding

from lanefold.errors import UnsupportedError
from lanefold.llvm import constructors, ptx, routines
from lanefold.llvm.child import CrashError, in_child
from lanefold.llvm.cpu import Cpu, convention_of
from lanefold.llvm.writer import Module

T = TypeVar("T")
LLVM_VERSION = ".".join(map(str, binding.llvm_version_info))
# One that is `!associated` with a handle is found through that.
_NAMED_KERNEL = re.compile(r"(?m)^define [^@]*_kernel (?!.*!associated)")
_CPU_ATTRIBUTES = (
    # We choose the vector width, so LLVM must not split what the CPU can hold.
    '"min-legal-vector-width"="512" "prefer-vector-width"="512" '
    '"probe-stack"="inline-asm"'  # A large frame must not step over the guard page.
)

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
binding.initialize_native_asmparser()  # For inline assembly.


def _feature_list(cpu: Cpu) -> str:
    features = [] if cpu.convention.name_says_all else sorted(cpu.features)
    features += [fix for sign, fix in cpu.convention.errata if sign not in cpu.features]
    switches = (*cpu.convention.switches, *cpu.convention.system_switches)
    return ",".join([*(f"+{each}" for each in features), *switches])


def _base(cpu: Cpu) -> str:
    """The CPU that the features add to."""
    return cpu.name if cpu.convention.needs_name else ""


def new_module(cpu: Cpu, attributes: str = _CPU_ATTRIBUTES, space: int = 0) -> Module:
    """An empty module whose functions are for `cpu`, and whose data is in the address `space`."""
    named = {"target-features": _feature_list(cpu), "target-cpu": _base(cpu), "tune-cpu": cpu.name}
    listed = [f'"{key}"="{value}"' for key, value in named.items() if value]
    layout = str(_machine(cpu, False).target_data)
    protections = dict(cpu.convention.protections if cpu.system in ("linux", "android") else ())
    attributes = " ".join([*listed, *protections.values(), attributes])
    module = Module(cpu.triple, attributes, layout, space)
    for flag in protections:
        module.flag(flag)
    return module


@functools.cache
def _machine(cpu: Cpu, quick: bool) -> Any:
    return binding.Target.from_triple(cpu.triple).create_target_machine(
        cpu=_base(cpu),
        features=_feature_list(cpu),
        opt=0 if quick else cpu.convention.level,
        reloc=cpu.convention.relocation,
        codemodel="small",
    )


@contextmanager
def _options(options: Sequence[tuple[str, str, str]]) -> Iterator[None]:
    """LLVM's options are the whole process's, so each back end has them in turn."""
    with binding.ffi.lib._lock, ExitStack() as resets:
        for option, value, default in options:
            binding.set_option("lanefold", f"-{option}={value}")
            resets.callback(binding.set_option, "lanefold", f"-{option}={default}")
        yield


@contextmanager
def _parsed(module: Module | str, triple: str) -> Iterator[Any]:
    # A context never frees its types and constants, so each module has its own.
    with (
        _options(convention_of(triple).options),
        binding.create_context() as context,
        binding.parse_assembly(str(module), context) as parsed,
    ):
        parsed.verify()
        yield parsed


def _emitted(module: Module | str, cpu: Cpu, emit: Callable[[Any], T]) -> T:
    def work() -> T:
        with _options(cpu.convention.kernel_options), _parsed(module, cpu.triple) as parsed:
            return emit(parsed)

    try:
        return in_child(work) if cpu.convention.may_abort else work()
    except CrashError as error:
        raise UnsupportedError(f"LLVM cannot compile this for {cpu.name}: {error}") from None


def assembly(module: Module | str, cpu: Cpu) -> str:
    text = str(_emitted(module, cpu, _machine(cpu, False).emit_assembly))
    return ptx.mended(text) if cpu.convention.is_ptx else text


def object_code(module: Module | str, cpu: Cpu, *, quick: bool = False) -> bytes:
    """An object file. `quick` trades the code's speed for the compiler's."""
    if cpu.convention.is_ptx:  # A driver takes a C string.
        return assembly(module, cpu).encode() + b"\0"
    return bytes(_emitted(module, cpu, _machine(cpu, quick).emit_object))


def standalone(module: Module, cpu: Cpu, *, has_libm: bool = False) -> bytes:
    """An object that needs no other library: the routines that LLVM calls are added to `module`."""
    code = object_code(str(module), cpu)
    missing = [
        name
        for name in routines.named_in(code)
        if not (has_libm and name in routines.FASTER_IN_LIBM)
    ]
    for name in missing:
        routines.define(module, name)
    return object_code(str(module), cpu) if missing else code


def data_layout(triple: str) -> str:
    """Empty if LLVM has no back end for the triple."""
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        return ""
    return str(target.create_target_machine(codemodel="default").target_data)


def like_opt(text: str, triple: str, cpu: str, switches: Sequence[str]) -> str:
    """What `opt -O3` makes of a user's module, but with all its kernels: a host finds them by
    name, whatever their linkage."""
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=",".join(switches), opt=3, codemodel="default"
    )
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    tuning.slp_vectorization = True
    builder = binding.create_pass_builder(machine, tuning)
    with _parsed(text, triple) as parsed:
        kernels = {
            each.name: each.linkage
            for each in parsed.functions
            if not each.is_declaration and _NAMED_KERNEL.search(str(each))
        }
        for name in kernels:
            parsed.get_function(name).linkage = "external"
        builder.getModulePassManager().run(parsed, builder)
        for name, linkage in kernels.items():
            parsed.get_function(name).linkage = linkage
        return str(parsed)


def like_llc(
    text: str, triple: str, cpu: str, switches: Sequence[str], *, as_object: bool
) -> bytes:
    """What `llc -O3` makes of a user's module, but position-independent if the module asks."""
    convention = convention_of(triple)
    if binding.get_object_format(triple) == "ELF" and not convention.launches_constructors:
        text = constructors.in_arrays(text)
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu,
        features=",".join([*switches, *convention.system_switches]),
        opt=3,
        reloc="pic" if '!"PIC Level"' in text else "default",
        codemodel="default",
    )
    machine.set_asm_verbosity(True)
    with _parsed(text, triple) as parsed:
        if convention.is_ptx:
            return ptx.mended(machine.emit_assembly(parsed)).encode() + b"\0" * as_object
        return bytes(
            machine.emit_object(parsed) if as_object else machine.emit_assembly(parsed).encode()
        )


class Loaded:
    """An object's code in this process, with `address` that of one function, until it is freed.

    Undefined symbols are looked up in `imports`, and then in the process.
    """

    def __init__(self, code: bytes, name: str, imports: Mapping[str, int] | None = None) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol, address in (imports or {}).items():
            builder.import_symbol(symbol, address)
        # A linker never frees all of a library, so each has its own. JITLink keeps an object's
        # sections together, as the small code model needs.
        resources = ExitStack()
        weakref.finalize(self, resources.close).atexit = False  # Daemon threads may still run it.
        linker = binding.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        resources.enter_context(linker)
        try:
            library = resources.enter_context(builder.export_symbol(name).link(linker, "code"))
        except RuntimeError as error:
            raise UnsupportedError(f"the compiled code cannot be loaded: {error}") from None
        self.address: int = library[name]
