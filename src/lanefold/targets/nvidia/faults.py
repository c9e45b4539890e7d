"""Spells operations so that LLVM's back end for PTX keeps their meaning."""

from lanefold.ir.ops import Op
from lanefold.llvm.spelling import Speller

SPELLERS: dict[tuple[Op, int], Speller] = {}
