"""Runs instructions that do not branch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from lanefold.checker import attributes, memory
from lanefold.checker.calls import Calls, is_machine_assembly
from lanefold.checker.formulas import APPLY, BOOLEAN, READ, Unknown
from lanefold.checker.memory import BYTE, NO_OBJECT, OBJECT, Scalar
from lanefold.checker.objects import Objects
from lanefold.checker.operations import Operations
from lanefold.checker.pointers import advance
from lanefold.checker.state import UNMODELLED, State
from lanefold.checker.values import MOST_SCALARS, Value
from lanefold.errors import UnsupportedError
from lanefold.ir import ops
from lanefold.ir.graph import Node
from lanefold.ir.ops import FAST
from lanefold.llvm.meaning import intrinsic_name
from lanefold.llvm.syntax import Instruction, Parts
from lanefold.llvm.tokens import Cursor, Operand, Ty

_COMPUTED = frozenset(
    [
        "add",
        "sub",
        "mul",
        "udiv",
        "sdiv",
        "urem",
        "srem",
        "shl",
        "lshr",
        "ashr",
        "and",
        "or",
        "xor",
        "fadd",
        "fsub",
        "fmul",
        "fdiv",
        "frem",
        "fneg",
        "icmp",
        "fcmp",
        "trunc",
        "zext",
        "sext",
        "fpext",
        "fptrunc",
        "fptosi",
        "fptoui",
        "sitofp",
        "uitofp",
        "bitcast",
        "select",
        "freeze",
        "shufflevector",
        "extractelement",
        "insertelement",
        "extractvalue",
        "insertvalue",
    ]
)
_OF_POINTERS = ("getelementptr", "ptrtoint", "ptrtoaddr", "alloca", "load", "store", "call")
_NO_EFFECT = ("donothing", "experimental.noalias.scope.decl")
# On a call to an intrinsic, these only repeat what its declaration says.
_IMPLIED = frozenset(
    [
        "nounwind",
        "willreturn",
        "nofree",
        "nosync",
        "nocallback",
        "speculatable",
        "mustprogress",
        "cold",
        "immarg",
    ]
)
# The parts of a pointer, as `captures` names them.
WHOLE_POINTER = frozenset(["address", "provenance"])
_TAIL_CALL = re.compile(r"\s*(must)?tail ")  # Those that access memory give no value.
_FLAG_WORDS = frozenset(["fast", *(flag.name for flag in FAST)])


def is_debug(instruction: Instruction) -> bool:
    return instruction.opcode[0] == "#"


def _seen_of_pointers(opcode: str, parts: Parts) -> frozenset[str]:
    if opcode == "ptrtoint":
        return WHOLE_POINTER
    has_null = any(each.text in ("null", "zeroinitializer") for each in parts.operands)
    is_null_test = has_null and parts.words in (("eq",), ("ne",))
    return frozenset(["address_is_null" if is_null_test else "address"])


class Execution:
    """`named` has the value of each instruction that has run."""

    def __init__(self, state: State, objects: Objects) -> None:
        self.state, self.objects, self.f, self.values = state, objects, state.f, state.values
        self.operations = Operations(state)
        self._calls = Calls(state, self.operations)
        self.named: dict[str, Value] = {}
        # The pointers that were stored, and those of which some parts were looked at.
        self.stored: list[Scalar] = []
        self.examined: list[tuple[Scalar, frozenset[str]]] = []
        self.kinds_read: dict[tuple[Node, Node], bool] = {}  # Whether a load gave pointers.
        self.odd_reads: set[tuple[Node, Node, int, Node]] = set()  # Of inputs, in parts of bytes.
        self._constants: dict[tuple[str, str], Value] = {}

    def outer(self, operand: Operand) -> Value:
        """A name that no instruction here has defined."""
        raise UnsupportedError(f"{operand.text} is used where it has no value")

    def value(self, operand: Operand) -> Value:
        type, text, _ = operand
        if text[0] == "%":
            return self.named[text] if text in self.named else self.outer(operand)
        if (type.text, text) not in self._constants:
            self._constants[type.text, text] = self._constant(operand)
        return self._constants[type.text, text]

    def _constant(self, operand: Operand) -> Value:
        if operand.text[0] == "@":
            return [self.objects.of_global(operand)]
        if (value := self.values.literal(operand, self.value)) is not None:
            return value
        expression = re.fullmatch(r"([a-z ]+) \((.*)\)", operand.text)
        if not expression:
            raise UnsupportedError(f"the constant {operand.text} is not modelled")
        head, body = expression.groups()
        if head.split()[0] in ("add", "sub", "xor"):  # As instructions they have one type.
            first, second = Cursor(f"{body})").operands(")")
            body = f"{first}, {second.text}"
        return self._result(Instruction(f"{head} {body}"))

    def run(self, instruction: Instruction) -> None:
        """Raises `UnsupportedError` for an instruction that is not modelled."""
        self.state.begin(f"`{instruction!r}`")
        value = self._result(instruction)
        if instruction.name:
            self.named[instruction.name] = value

    def _result(self, instruction: Instruction) -> Value:
        opcode, state = instruction.opcode, self.state
        if opcode not in _COMPUTED and opcode not in _OF_POINTERS:
            raise UnsupportedError(f"`{opcode}` is not modelled")
        if opcode in ("load", "store") and instruction.parts.words:
            raise UnsupportedError("volatile and atomic accesses are not modelled")
        callee = instruction.parts.callee if opcode == "call" else ""
        if callee and not (intrinsic_name(callee) or is_machine_assembly(callee)):
            raise UnsupportedError(f"the call to {callee} is not modelled")
        parts = instruction.parts
        promises = attributes.from_metadata(instruction.metadata, state.function.module.definitions)
        if opcode in ("load", "store"):
            return self._access(parts, promises)
        if unknown := attributes.others(promises):
            raise UnsupportedError(f"the metadata !{min(unknown)} is not modelled")
        if opcode == "call":
            if _TAIL_CALL.match(instruction.text):
                return self._tail_call(parts, promises)
            return self._call(parts, promises)
        args = list(map(self.value, parts.operands))
        if opcode == "alloca":
            return [self.objects.of_alloca(instruction, args)]
        if opcode == "getelementptr":
            return advance(state, parts, args)
        if opcode in ("icmp", "ptrtoint", "ptrtoaddr"):
            seen = _seen_of_pointers(opcode, parts)
            self.examined += [(lane, seen) for arg in args for lane in arg if lane.object]
        if opcode in _COMPUTED:
            return self.operations.compute(opcode, parts, args)
        assert parts.type
        pointer = self.values.elements(parts.operands[0].type)[0]
        if pointer.size in state.layout.non_integral:
            raise UnsupportedError("the address of a non-integral pointer is not modelled")
        width = self.values.elements(parts.type)[0].size
        return [Scalar(self.f.resize(lane.bits, width)) for lane in args[0]]

    def place(
        self, operand: Operand, size: int, alignment: int, *, writes: bool
    ) -> tuple[Node, Node]:
        (pointer,) = self.value(operand)
        self.objects.note_access(pointer, operand.type.size, alignment, writes=writes)
        return self.state.access(pointer, size, alignment, operand.type.size, writes=writes)

    def _access(self, parts: Parts, promises: Mapping[str, str]) -> Value:
        f, state, type = self.f, self.state, parts.type or parts.operands[0].type
        stored = None if parts.type else self.value(parts.operands[0])
        size = self.values.size(type)
        object, address = self.place(
            parts.operands[-1], size, parts.alignment, writes=not parts.type
        )
        unknown = {
            (name, self.objects.metadata(node))
            for name, node in attributes.others(promises).items()
        }
        if size:
            state.accesses[-1] = state.accesses[-1]._replace(promises=frozenset(unknown))
        for name, text in sorted(unknown):
            # Whatever it promises, it can be broken only where the source makes the same promise.
            promise = Unknown((name, text, stored is None))
            for offset in range(size):
                byte = [object, f.apply(ops.ADD, address, offset)]
                state.forbid(f.make(APPLY, BOOLEAN, byte, promise), f"{UNMODELLED}, !{name},")
        if stored is not None:
            self.stored += [lane for lane in stored if lane.object]
            self.write(object, address, type, stored)
            return []

        def lane_at(bits: Node, offset: int, mark: Node | None) -> Scalar:
            found = state.read(state.memory.objects, object, address, offset)
            if found is mark:
                return Scalar(bits)
            if mark and (memory.reads_input(f, found) or memory.is_private(f, found) is f.false):
                self.odd_reads.add((object, address, offset, mark))
                return Scalar(bits)
            if mark:
                state.doubt("a load of part of a byte may not match the store before it")
                differs = f.all([memory.is_private(f, found), f.apply(ops.NE, found, mark)])
                return Scalar(f.select(differs, f.taint(f.undef(bits.type), [bits]), bits))
            if found.constant == NO_OBJECT and (bits.args or bits.constant):
                raise UnsupportedError("reading integers as a pointer is not modelled")
            if found.constant == NO_OBJECT:
                found = f.const(OBJECT, 0)
            elif found.op is READ and not memory.reads_input(f, found):
                found = f.select(f.steady(f.apply(ops.EQ, bits, 0)), f.const(OBJECT, 0), found)
            return self.values.pointer(bits, state.unguarded(found)[0])

        self.kinds_read[object, address] = any(e.kind == "ptr" for e in self.values.elements(type))
        if self.stored and not self.kinds_read[object, address]:
            state.doubt("a pointer may be read as an integer")
        bytes = [state.read(state.memory.bytes, object, address, i) for i in range(size)]
        return attributes.constrain(
            state, type, self.values.from_bytes(type, bytes, lane_at), promises
        )

    def write(self, object: Node, address: Node, type: Ty, value: Value) -> None:
        """Padding is undef, but passes count on its being poison, so that must not refute them."""
        f, context = self.f, self.state.context
        is_undef = f.variable(BOOLEAN, "padding is undef")
        padding = f.guard(is_undef, f.undef(BYTE))
        planes = self.values.to_bytes(type, value, padding)
        if padding in planes[0]:
            context.assume(is_undef)
            context.typical[f.negate(is_undef)] = "it depends on whether padding is undef or poison"
        self.state.write(object, address, planes)

    def _call(self, parts: Parts, promises: Mapping[str, str]) -> Value:
        assert parts.type
        state, name = self.state, intrinsic_name(parts.callee)
        if name in _NO_EFFECT:
            return []
        returned = attributes.named(parts.words)
        given = [attributes.named(each.attributes) for each in parts.operands]
        said = state.function.module.attributes(" ".join(w for w in parts.after if w[0] == "#"))
        declared = state.declarations.get(parts.callee, {})
        words = {word for each in (returned, *given) for word in attributes.others(each)}
        words |= {word for word in said if declared.get(word) != said[word]}
        bundles = [word for word in parts.after if word[0] == "["]
        if unknown := words - _IMPLIED - _FLAG_WORDS or (name != "assume" and bundles):
            raise UnsupportedError(f"`{min(unknown)}` on a call to {parts.callee} is not modelled")
        args = [
            attributes.constrain(state, operand.type, self.value(operand), promised)
            for operand, promised in zip(parts.operands, given, strict=True)
        ]
        if name == "assume":
            self._assume(args[0][0].bits, bundles)
        elif name in ("lifetime.start", "lifetime.end"):
            self.objects.mark_lifetime(args[-1][0], starts=name.endswith("start"))
        elif name.split(".")[0] in ("memcpy", "memmove", "memset"):
            self._copy(name, parts, args, given)
        else:
            value = self._calls.compute(parts, args)
            value = attributes.constrain(state, parts.type, value, promises)
            return attributes.constrain(state, parts.type, value, returned)
        return []

    def _tail_call(self, parts: Parts, promises: Mapping[str, str]) -> Value:
        """It must leave the caller's allocas alone."""
        state, earlier = self.state, len(self.state.accesses)
        value = self._call(parts, promises)
        for access in state.accesses[earlier:]:
            state.forbid(self.objects.is_alloca(access.pointer), "an alloca in a tail call")
        return value

    def _assume(self, condition: Node, bundles: Sequence[str]) -> None:
        state = self.state
        state.forbid(self.f.negate(state.defined(condition, "condition")), "a false assumption")
        cursor = Cursor("".join(bundles)[1:-1])
        while cursor.next:
            name, _ = cursor.take().strip('"'), cursor.take()
            operands, _ = cursor.operands(")"), cursor.skip(",")
            if name in ("ignore", "cold"):
                continue
            numbers = [each.text for each in operands[1:]]
            is_plain = len(numbers) < 2 and all(n.isdigit() and int(n) for n in numbers)
            is_known = name in ("noundef", "nonnull", "align", "dereferenceable")
            if not (is_known and is_plain) or (name == "align" and int(numbers[0]).bit_count() > 1):
                raise UnsupportedError(f'the assumption "{name}" is not modelled in this form')
            promised = {name: "".join(numbers), "noundef": ""}
            attributes.constrain(state, operands[0].type, self.value(operands[0]), promised)

    def _copy(
        self, name: str, parts: Parts, args: Sequence[Value], given: Sequence[Mapping[str, str]]
    ) -> None:
        f, state, size = self.f, self.state, args[2][0].bits.constant
        if size is None or size > MOST_SCALARS or len(args) < 4 or args[3][0].bits is not f.false:
            raise UnsupportedError(f"{name} is modelled for a small constant size, not volatile")
        if not size:
            return
        alignments = [int(each.get("align", 1)) for each in given]
        object, address = self.place(parts.operands[0], size, alignments[0], writes=True)
        if name.startswith("memset"):
            state.write(
                object, address, [[args[1][0].bits] * size, [f.const(OBJECT, NO_OBJECT)] * size]
            )
            return
        origin = self.place(parts.operands[1], size, alignments[1], writes=False)
        if name.startswith("memcpy"):
            overlap = memory.overlap(f, Scalar(address, object), size, Scalar(*origin[::-1]), size)
            state.forbid(f.all([overlap, f.apply(ops.NE, address, origin[1])]), "an overlap")
        planes = [[state.read(plane, *origin, i) for i in range(size)] for plane in state.memory]
        state.write(object, address, planes)
