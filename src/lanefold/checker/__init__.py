"""Whether one LLVM function, or one block, can stand for another.

functions, regions     what is compared with what; `sameness` and `contracts` serve whole functions
flow, execution        run blocks, and instructions, on symbolic values
operations, pointers   what each instruction computes; `attributes` adds to that
calls, intrinsics      what each intrinsic computes
state, objects         one side's path, memory and undefined behaviour; globals and allocas
values, memory         values as scalars and as bytes, and memory as a chain of stores
formulas               the nodes that all of those make
decide, sweep          prove what they can in small pieces, and then settle the rest exactly
search                 one question to the solver, with the source's choices quantified
instances, floats      the choices that undef, freeze and NaNs leave open, as variables
ground                 unknown functions as variables, for `proof.satisfy`
result, describe       the answer, and a counterexample in words
"""

from lanefold.checker.functions import check, check_modules
from lanefold.checker.regions import check_regions
from lanefold.checker.result import Counterexample, Result

__all__ = ["Counterexample", "Result", "check", "check_modules", "check_regions"]
