"""Builds a module of LLVM IR as text, which is many times faster than building objects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lanefold.ir.graph import Node, walk
from lanefold.ir.journal import Journal, open_journal
from lanefold.llvm.cpu import convention_of
from lanefold.llvm.spelling import spell, spell_type


def quote(text: str | bytes) -> str:
    """A string literal, or a name, that may hold any bytes."""
    data = text.encode() if isinstance(text, str) else text
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'


class Module:
    """`attributes` go on each function that it defines. Its data is in the address `space`."""

    def __init__(
        self, triple: str, attributes: str = "", data_layout: str = "", space: int = 0
    ) -> None:
        self._space = f" addrspace({space})" if space else ""
        self.pointer = f"ptr{self._space}"
        self.triple, self.attributes, self.data_layout = triple, attributes, data_layout
        self.convention = convention_of(triple)
        self.word = f"i{self.convention.word}"  # C's `ptrdiff_t`.
        self.alignment = self.convention.alignment
        self.functions: list[Function] = []
        self._declarations: dict[str, None] = {}
        self._constants: dict[bytes, str] = {}

    def declare(self, line: str) -> None:
        """Adds a top-level line, once."""
        self._declarations[line] = None

    def constant(self, data: bytes) -> str:
        """A pointer to read-only bytes."""
        if data not in self._constants:
            name = self._constants[data] = f"@.data{len(self._constants)}"
            array = f"[{len(data)} x i8] c{quote(data)}"
            kind = f"private unnamed_addr{self._space} constant"
            self.declare(f"{name} = {kind} {array}, align {self.alignment}")
        return self._constants[data]

    def flag(self, name: str) -> None:
        """Sets a module flag, which holds for a linked program only if all its modules set it."""
        node = f"!{len(self._declarations)}"
        self.declare(f"{node} = !{{i32 8, !{quote(name)}, i32 1}}")
        self.declare(f"!llvm.module.flags = !{{{node}}}")

    def aligned_loop(self) -> str:
        """Metadata that starts a loop on a cache line. A short loop that spans two may halve."""
        name = f"!{len(self._declarations)}"
        self.declare(f'{name} = distinct !{{{name}, !{{!"llvm.loop.align", i32 64}}}}')
        return name

    def alias_scope(self) -> str:
        """Metadata for a new scope: accesses in it never overlap those marked `!noalias` for it."""
        domain, scope, scopes = (f"!{len(self._declarations) + i}" for i in range(3))
        self.declare(f"{domain} = distinct !{{{domain}}}")
        self.declare(f"{scope} = distinct !{{{scope}, {domain}}}")
        self.declare(f"{scopes} = !{{{scope}}}")
        return scopes

    def function(
        self, name: str, result: str, parameters: Sequence[str], *, exported: bool = False
    ) -> Function:
        """A new function with parameters of these types. Private names start with a dot."""
        name = name if exported else f".{name}{len(self.functions)}"
        self.functions.append(Function(self, f"@{quote(name)}", result, parameters, exported))
        return self.functions[-1]

    def __str__(self) -> str:
        head = f"target triple = {quote(self.triple)}\n"
        head += f"target datalayout = {quote(self.data_layout)}"
        parts = [head, "\n".join(self._declarations), *map(str, self.functions)]
        return "\n\n".join([*parts, f"attributes #0 = {{ nounwind {self.attributes} }}\n"])


class Function:
    """Appends instructions to its current block. Operands are strings, such as `%v3` or `7`."""

    def __init__(
        self, module: Module, name: str, result: str, types: Sequence[str], exported: bool
    ) -> None:
        self.module, self.name, self.result = module, name, result
        self.types, self.definition = types, "" if exported else "internal"
        self.parameters = [f"%p{i}" for i in range(len(types))]
        self.block = "entry"
        # The operand that holds each node here. Callers enter the variables and loads.
        self.values: dict[Node, str] = {}
        self._allocas: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def fresh(self, prefix: str = "%v") -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str) -> str:
        name = self.fresh()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def stack(self, size: int) -> str:
        """A pointer to `size` bytes of this function's frame."""
        name = self.fresh()
        self._allocas.append(f"  {name} = alloca [{size} x i8], align {self.module.alignment}")
        if len(self._allocas) == 1 and "probe-stack" in self.module.attributes:
            # This keeps the prologue at the entry. LLVM 22 would else move it to where registers
            # are live, and its loop that probes a large frame overwrites one (r11 on x86).
            self._allocas.append(f"  store volatile i8 0, ptr {name}")
        return name

    def to_word(self, operand: str | int) -> str:
        """An i64 as a `ptrdiff_t`."""
        word = self.module.word
        if word == "i64" or not str(operand).startswith("%"):
            return str(operand)
        return self.emit(f"trunc i64 {operand} to {word}")

    def from_word(self, operand: str) -> str:
        word = self.module.word
        return operand if word == "i64" else self.emit(f"sext {word} {operand} to i64")

    def offset(self, pointer: str, distance: str | int) -> str:
        """`pointer` plus an i64 number of bytes."""
        if distance in (0, "0"):
            return pointer
        return self.emit(f"getelementptr i8, {self.module.pointer} {pointer}, i64 {distance}")

    def excess(self, operand: str, amount: int) -> str:
        """By how much an i64 is greater than `amount`, or 0."""
        difference = self.emit(f"sub i64 {operand}, {amount}")
        return self.external("llvm.smax.i64", "i64", [("i64", difference), ("i64", "0")])

    def external(
        self, name: str, result: str, arguments: Sequence[tuple[str, str]], flags: str = ""
    ) -> str:
        """Declares and calls an intrinsic or a C function, with (type, operand) arguments."""
        self.module.declare(f"declare {result} @{name}({', '.join(t for t, _ in arguments)})")
        return self._call(f"@{name}", result, arguments, flags)

    def call(self, callee: Function, operands: Sequence[str]) -> str:
        return self._call(callee.name, callee.result, [*zip(callee.types, operands, strict=True)])

    def _call(
        self, name: str, result: str, arguments: Sequence[tuple[str, str]], flags: str = ""
    ) -> str:
        text = f"call{flags} {result} {name}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.emit(text)
        self.do(text)
        return ""

    def lacking(self, root: Node) -> Iterator[Node]:
        """The nodes under `root` that have no operand yet, for the caller to write out in turn."""
        nodes, journal = walk([root], self.values), open_journal()
        return self._noting(nodes, journal) if journal else nodes

    def _noting(self, nodes: Iterator[Node], journal: Journal) -> Iterator[Node]:
        for node in nodes:
            first = len(self._lines)
            yield node
            for line in self._lines[first:]:
                journal.spelled.setdefault((self.name, line), node)

    def value(self, root: Node) -> str:
        """The operand for a node, after the instructions that it still lacks."""
        values = self.values
        for node in self.lacking(root):
            values[node] = spell(self, node, [values[arg] for arg in node.args])
        return values[root]

    def typed(self, node: Node) -> str:
        return f"{spell_type(node.type)} {self.value(node)}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def branch(self, condition: str, otherwise: str) -> None:
        """Goes on if `condition`, and else jumps to the label `otherwise`."""
        following = self.fresh("next")
        self.do(f"br i1 {condition}, label %{following}, label %{otherwise}")
        self.start(following)

    def join(self, label: str) -> None:
        """Falls through into a block that others jump to."""
        self.do(f"br label %{label}")
        self.start(label)

    def phi(self, type: str, *incoming: tuple[str, str]) -> Phi:
        """Starts with these (operand, block) pairs; more may be added later."""
        phi = Phi(self.fresh(), self._lines, type)
        for operand, block in incoming:
            phi.add(operand, block)
        return phi

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Forgets the nodes computed inside, for code that does not dominate what follows."""
        outer, self.values = self.values, dict(self.values)
        yield
        self.values = outer

    @contextmanager
    def when(
        self, condition: str, types: Sequence[str] = (), carried: list[str] | None = None
    ) -> Iterator[None]:
        """Runs the body if `condition`. It may replace the operands in `carried`, of `types`."""
        after, before, old = self.fresh("after"), self.block, [*(carried or ())]
        self.branch(condition, after)
        with self.scope():
            yield
        end = self.block
        self.join(after)
        if carried:
            triples = zip(types, old, carried, strict=True)
            carried[:] = [self.phi(type, (a, before), (b, end)).name for type, a, b in triples]

    @contextmanager
    def loop(
        self,
        stop: str,
        step: str | int = 1,
        types: Sequence[str] = (),
        carried: list[str] | None = None,
        *,
        start: str = "0",
        hot: bool = False,
    ) -> Iterator[str]:
        """Runs the body for an i64 counter from `start`, a multiple of `step`, to below `stop`,
        which must be greater and fit a `ptrdiff_t`.

        The body may replace the operands in `carried`, of `types`, for the next iteration.
        """
        before, head, carried = self.block, self.fresh("loop"), carried or []
        word, is_counted = self.module.word, self.module.convention.counted_loops
        end, stride, test = self.to_word(stop), self.to_word(step), "ult" if is_counted else "slt"
        if is_counted and stride.isdigit() and int(stride).bit_count() == 1:
            beyond = self.emit(f"add {word} {end}, {int(stride) - 1}")
            end, test = self.emit(f"and {word} {beyond}, -{stride}"), "ne"
        start = self.to_word(start)
        self.join(head)
        counter = self.phi(word, (start, before))
        phis = [self.phi(type, (a, before)) for type, a in zip(types, carried, strict=True)]
        carried[:] = [phi.name for phi in phis]
        with self.scope():
            yield self.from_word(counter.name)
        following = self.emit(f"add {word} {counter.name}, {stride}")
        for phi, operand in zip([counter, *phis], [following, *carried], strict=True):
            phi.add(operand, self.block)
        after, again = self.fresh("after"), self.emit(f"icmp {test} {word} {following}, {end}")
        is_aligned = hot and self.module.convention.aligns_loops
        hint = f", !llvm.loop {self.module.aligned_loop()}" if is_aligned else ""
        self.do(f"br i1 {again}, label %{head}, label %{after}{hint}")
        self.start(after)

    def __str__(self) -> str:
        parameters = ", ".join(map(" ".join, zip(self.types, self.parameters, strict=True)))
        words = filter(None, ["define", self.definition, self.result, self.name])
        head = f"{' '.join(words)}({parameters}) #0 {{"
        return "\n".join([head, "entry:", *self._allocas, *self._lines, "}"])


class Phi:
    def __init__(self, name: str, lines: list[str], type: str) -> None:
        self.name = name
        self._lines, self._place = lines, len(lines)
        lines.append(f"  {name} = phi {type}")

    def add(self, operand: str, block: str) -> None:
        separator = "," if self._lines[self._place].endswith("]") else ""
        self._lines[self._place] += f"{separator} [{operand}, %{block}]"
