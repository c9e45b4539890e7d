"""Seeded random functions of the kinds that vector code is made of."""

import random

INTEGER_OPS = [
    "add",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "add nsw",
    "shl",
    "lshr",
    "ashr",
    "udiv",
    "srem",
]
FLOAT_OPS = ["fadd", "fsub", "fmul", "fdiv"]
INTRINSICS = ["smin", "smax", "umin", "umax", "uadd.sat", "ssub.sat"]
REDUCTIONS = ["add", "add", "and", "or", "xor", "umax", "smin"]
BITS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}


def spelled(type):
    element, lanes = type
    return element if lanes == 1 else f"<{lanes} x {element}>"


class RandomFunction:
    """`text` is one function. With `tidy` it has no undefined values, and cannot trap."""

    def __init__(self, seed, depth=3, tidy=False):
        self.random, self.tidy = random.Random(seed), tidy
        self.parameters, self.lines, self.made = [], [], []
        element = self.random.choice(["i8", "i16", "i32", "i32", "i64", "float", "float", "double"])
        lanes = self.random.choice([1, 128, 128, 256, 256]) // BITS[element] or 1
        type = element, lanes
        result = self.value(type, depth)
        head = f"define {spelled(type)} @f{seed}({', '.join(self.parameters)}) {{"
        self.text = "\n".join([head, *self.lines, f"  ret {spelled(type)} {result}", "}\n"])

    def emit(self, type, instruction):
        name = f"%t{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        self.made.append((type, name))
        return name

    def typed(self, type, depth):
        return f"{spelled(type)} {self.value(type, depth)}"

    def constant(self, type, choices=(1, 2, 3, 5, 7)):
        element, lanes = type
        suffix = "" if element[0] == "i" else ".0"
        values = [f"{self.random.choice(choices)}{suffix}" for _ in range(lanes)]
        if lanes == 1 or self.random.random() < 0.6:
            return values[0] if lanes == 1 else f"splat ({element} {values[0]})"
        return f"<{', '.join(f'{element} {value}' for value in values)}>"

    def leaf(self, type):
        name = f"%a{len(self.parameters)}"
        if self.random.random() < 0.15:
            self.parameters.append(f"ptr dereferenceable(64) {name}")
            return self.emit(type, f"load {spelled(type)}, ptr {name}, align 1")
        self.parameters.append(f"{spelled(type)} {name}")
        self.made.append((type, name))
        return name

    def value(self, type, depth):
        known = [name for each, name in self.made if each == type]
        if known and self.random.random() < (0.35 if depth <= 0 else 0.08):
            return self.random.choice(known)
        if depth <= 0:
            return self.leaf(type)
        moving = (
            [self.extract] * 3 + [self.reduce]
            if type[1] == 1
            else [self.shuffle] * 4 + [self.insert]
        )
        make = self.random.choice([*moving, self.binary, self.binary, self.cast, self.select])
        return make(type, depth - 1)

    def binary(self, type, depth, op=None):
        is_integer = type[0][0] == "i"
        op = op or self.random.choice(INTEGER_OPS + INTRINSICS[:4] if is_integer else FLOAT_OPS)
        first = self.typed(type, depth)
        is_partial = op in ("shl", "lshr", "ashr", "udiv", "srem")
        by_constant = self.random.random() < (0.25 if not is_partial else 1 if self.tidy else 0.8)
        second = self.constant(type) if by_constant else self.value(type, depth)
        if op in INTRINSICS:
            return self.emit(
                type, f"call {spelled(type)} @llvm.{op}({first}, {spelled(type)} {second})"
            )
        return self.emit(type, f"{op} {first}, {second}")

    def mask(self, count, lanes, sources):
        total, start = count * sources, self.random.randrange(2)
        mask = self.random.choice(
            [
                [self.random.randrange(total) for _ in range(lanes)],
                [(start * lanes + i) % total for i in range(lanes)],
                [(i // 2 + i % 2 * count) % total for i in range(lanes)],
                [(2 * i + start) % total for i in range(lanes)],
                [(i + count * (i % 2)) % total for i in range(lanes)],
                [(count - 1 - i) % total for i in range(lanes)],
                [(i ^ 1) % total for i in range(lanes)],
                [0] * lanes,
            ]
        )
        if not self.tidy and self.random.random() < 0.15:
            mask[self.random.randrange(lanes)] = "poison"
        return f"<{lanes} x i32> <{', '.join(f'i32 {lane}' for lane in mask)}>"

    def shuffle(self, type, depth):
        element, lanes = type
        counts = [
            n
            for n in (lanes // 2, lanes, lanes, lanes * 2)
            if n > 1 and 64 <= n * BITS[element] <= 512
        ]
        source, sources = (
            (element, self.random.choice(counts or [lanes])),
            self.random.choice([1, 2]),
        )
        if sources == 2 and self.random.random() < 0.4:
            op = self.random.choice(INTEGER_OPS[:6] if element[0] == "i" else FLOAT_OPS)
            first, second = (self.binary(source, depth - 1, op) for _ in range(2))
        else:
            first = self.value(source, depth)
            second = self.value(source, depth) if sources == 2 else self.nothing()
        operands = f"{spelled(source)} {first}, {spelled(source)} {second}"
        return self.emit(type, f"shufflevector {operands}, {self.mask(source[1], lanes, sources)}")

    def nothing(self):
        return "poison" if self.tidy else self.random.choice(["poison", "undef"])

    def vector_of(self, element):
        return element, self.random.choice([128, 128, 256]) // BITS[element]

    def extract(self, type, depth):
        source = self.vector_of(type[0])
        lane = self.random.choice([0, 1, self.random.randrange(source[1])])
        return self.emit(type, f"extractelement {self.typed(source, depth)}, i32 {lane}")

    def insert(self, type, depth):
        is_empty = not self.tidy and self.random.random() < 0.4
        vector = f"{spelled(type)} {self.nothing()}" if is_empty else self.typed(type, depth)
        lane = self.random.choice([0, self.random.randrange(type[1])])
        return self.emit(
            type, f"insertelement {vector}, {self.typed((type[0], 1), depth)}, i32 {lane}"
        )

    def reduce(self, type, depth):
        if type[0][0] != "i":
            return self.extract(type, depth)
        op, vector = self.random.choice(REDUCTIONS), self.typed(self.vector_of(type[0]), depth)
        return self.emit(type, f"call {type[0]} @llvm.vector.reduce.{op}({vector})")

    def cast(self, type, depth):
        element, lanes = type
        other = self.random.choice([each for each in BITS if each != element])
        old, new = BITS[other], BITS[element]
        if lanes * new % old == 0 and (self.random.random() < 0.25 or other[0] != "i"):
            op, lanes = "bitcast", lanes * new // old
            other = f"i{old}" if self.tidy else other  # A float's NaN has no fixed bits.
            if other == element:
                return self.binary(type, depth)
        elif other[0] != "i" or lanes * old > 512:
            return self.binary(type, depth)
        elif element[0] != "i":
            op = "sitofp"
        else:
            op = "trunc" if old > new else self.random.choice(["zext", "sext"])
        return self.emit(type, f"{op} {self.typed((other, lanes), depth)} to {spelled(type)}")

    def select(self, type, depth):
        predicates = (
            ["icmp slt", "icmp ugt", "icmp eq"] if type[0][0] == "i" else ["fcmp olt", "fcmp uge"]
        )
        flag = "i1", type[1]
        operands = f"{self.typed(type, depth - 1)}, {self.value(type, depth - 1)}"
        condition = self.emit(flag, f"{self.random.choice(predicates)} {operands}")
        arms = f"{self.typed(type, depth)}, {self.typed(type, depth - 1)}"
        return self.emit(type, f"select {spelled(flag)} {condition}, {arms}")
