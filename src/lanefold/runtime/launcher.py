"""A kernel for a GPU: the module of its kernels, and the C header that launches them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.llvm.codegen import new_module
from lanefold.llvm.cpu import Cpu
from lanefold.llvm.spelling import spell_constant
from lanefold.loops.device import Device, Launch
from lanefold.loops.elements import GROUP_ITEMS
from lanefold.loops.launches import ALIGNMENT, TOO_LARGE, Launches
from lanefold.loops.plan import Plan
from lanefold.loops.program import Buffer, Scalar
from lanefold.runtime import variables
from lanefold.runtime.arithmetic import FLOAT_HELPERS, INTEGER_HELPERS, Arithmetic, literal
from lanefold.runtime.export import span
from lanefold.runtime.header import Interface
from lanefold.runtime.specialization import Specialization

_TYPES = """\
#ifndef LANEFOLD_LAUNCHES
#define LANEFOLD_LAUNCHES
/* A grid counts groups, and a block the work-items of one. Each argument is one parameter of the
 * kernel, so `arguments` is also its kernarg segment. It lasts until the launcher returns. */
typedef struct {
    const char *kernel;
    uint32_t grid[3], block[3];
    const uint64_t *arguments;
    size_t count;
} lanefold_launch;

/* Queues a launch behind the earlier ones, and returns 0. Any other result stops the rest. */
typedef int lanefold_launcher(const lanefold_launch *launch, void *context);
#endif
"""
_FUNCTIONS = """\
/* A number is an extent that was compiled in. Results must not overlap arguments or each other.
 * The arrays' data is in the GPU's memory, and their shapes and strides are in the host's.
 * On an NVIDIA GPU, an array's address and strides must be multiples of its element's size.
 *
{layout}
 *
 * Each function returns LANEFOLD_OK, or else a code above before anything is launched.
 * LANEFOLD_NO_MEMORY then means a workspace that no memory could hold.
 */

/* Gives the results' shapes for these arguments, whose data is not read. */
static inline int {name}_shapes({query_parameters})
{{
{shapes}
}}

/* Gives the bytes of GPU memory that a call with these shapes and strides needs, which may be 0. */
static inline int {name}_workspace({parameters}, size_t *lanefold_bytes)
{{
{workspace}
}}

/* If this is 1, NumPy raises on some values, as for an index out of range. When the launches have
 * run, the first byte of the workspace is then not 0, and the results are untouched. */
enum {{ {name}_checks_values = {has_checks} }};

/* Hands each launch to the launcher, in order; if that fails, its result is returned. The workspace
 * is best aligned to {alignment} bytes, and is in use until the last launch has run. */
static inline int {name}({parameters},
    void *lanefold_workspace, lanefold_launcher *lanefold_queue, void *lanefold_context)
{{
{launches}
}}
"""


def device_code(
    name: str, plan: Plan, cpu: Cpu, device: Device, fixed: Mapping[Buffer | Scalar, Any]
) -> Launches:
    """Kernels whose names start with `name`. The `fixed` parameters are compiled in."""
    program, graph = plan.program, plan.program.graph
    module = new_module(cpu, device.attributes.format(items=GROUP_ITEMS), device.space)
    for line in device.declarations:
        module.declare(line)
    known: dict[Any, str] = {
        node: spell_constant(graph.const(node.type, bits))
        for node, bits in variables.patterns_of(graph, fixed).items()
    }
    for parameter, value in fixed.items():
        if isinstance(parameter, Buffer):
            data, start = span(value)
            pointer = f"{module.pointer} {module.constant(data)}"
            known[parameter] = f"getelementptr (i8, {pointer}, i64 {start})"
    passed = _variables(plan, dict.fromkeys([*program.parameters, *program.results], ""))
    return Launches(name, plan, device, module, [*passed], known)


def _variables(plan: Plan, names: Mapping[Buffer | Scalar, str]) -> dict[Node, str]:
    """C for the bits of each variable of these parameters."""
    graph = plan.program.graph
    found: dict[Node, str] = {}
    for each, name in names.items():
        if isinstance(each, Buffer):
            nodes = variables.extents(graph, each) + variables.strides(graph, each)
            found |= {n: f"(uint64_t){name}->{n.attr.kind}[{n.attr.axis}]" for n in nodes}
        else:
            node = variables.scalar_variable(graph, each)
            bits = node.type.bits
            convert = (
                f"lanefold_bits{bits}" if node.type.is_float and bits > 16 else f"(uint{bits}_t)"
            )
            found[node] = f"{convert}({name})"
    return found


class _Body(Arithmetic):
    """One of the header's functions. Each starts by refusing arguments that do not fit."""

    def __init__(self, code: Specialization, interface: Interface) -> None:
        fixed = variables.patterns_of(code.program.graph, code.fixed)
        known = {node: literal(bits) for node, bits in fixed.items()}
        super().__init__(_variables(code.plan, interface.names) | known)
        assert code.launches
        self.program, self.launches, self.names = code.program, code.launches, interface.names
        self.lines += [f"(void){name};" for name in self.names.values()]
        for guard in self.program.guards:
            self._refuse(f"!{self.value(guard)}")

    def _refuse(self, condition: str, status: str = "BAD_SHAPE") -> None:
        self.lines.append(f"if ({condition}) return LANEFOLD_{status};")

    def _extents(self) -> list[tuple[str, int, str]]:
        return [
            (self.names[result], axis, f"(ptrdiff_t){self.value(extent)}")
            for result in self.program.results
            for axis, extent in enumerate(result.shape)
        ]

    def _size(self) -> str:
        """Of the workspace, if the results fit too."""
        for name, axis, extent in self._extents():
            self._refuse(f"{name}->shape[{axis}] != {extent}")
        size = self.value(self.launches.size)
        if self.launches.size.op is not ops.CONST:
            self._refuse(f"{size} >= {literal(TOO_LARGE)}", "NO_MEMORY")
        return size

    def _ended(self, *lines: str) -> str:
        return "\n".join(f"    {line}" for line in (*self.lines, *lines, "return LANEFOLD_OK;"))

    def shapes(self) -> str:
        return self._ended(*(f"{name}[{axis}] = {n};" for name, axis, n in self._extents()))

    def workspace(self) -> str:
        return self._ended(f"*lanefold_bytes = (size_t){self._size()};")

    def run(self) -> str:
        self._size()
        self.lines += [f"(void)lanefold_{name};" for name in ("workspace", "queue", "context")]
        return self._ended(
            *(line for each in self.launches.in_order for line in self._launch(each))
        )

    def _argument(self, each: Buffer | Node) -> str:
        if isinstance(each, Node):
            return self.value(each)
        if each in self.names:
            return f"(uintptr_t){self.names[each]}->data"
        return f"(uintptr_t)lanefold_workspace + {self.value(self.launches.offsets[each])}"

    def _launch(self, launch: Launch) -> list[str]:
        grid, block = (
            ", ".join(f"(uint32_t){self.value(node)}" for node in each)
            for each in (launch.grid, launch.block)
        )
        return [
            f"if ({self.value(launch.condition)}) {{",
            "    const uint64_t lanefold_arguments[] = {",
            *(f"        {self._argument(each)}," for each in launch.arguments),
            "    };",
            f'    const lanefold_launch lanefold_next = {{"{launch.kernel}",',
            f"        {{{grid}}},",
            f"        {{{block}}},",
            f"        lanefold_arguments, {len(launch.arguments)}}};",
            "    const int lanefold_status = lanefold_queue(&lanefold_next, lanefold_context);",
            "    if (lanefold_status) return lanefold_status;",
            "}",
        ]


def launch_header(symbol: str, code: Specialization) -> str:
    interface = Interface(symbol, code)
    functions = _FUNCTIONS.format(
        **interface.fields,
        shapes=_Body(code, interface).shapes(),
        workspace=_Body(code, interface).workspace(),
        launches=_Body(code, interface).run(),
        has_checks=int(bool(code.plan.checks)),
        alignment=ALIGNMENT,
    )
    has_floats = "lanefold_real" in functions or "lanefold_bits" in functions
    helpers = [INTEGER_HELPERS, *[FLOAT_HELPERS] * has_floats]
    return interface.header("\n".join([_TYPES, *helpers, functions]))
