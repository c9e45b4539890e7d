"""Turns rules into a matcher in C, for another compiler's IR.

recipe                  a rule as steps to match, checks, and steps to build
from_mesa, from_terms   the recipes of each syntax
tree                    the decision tree that finds the rules worth trying
tables, text, output    all of that as C
c/                      the C that is the same in every file: the interface and the matcher
"""

from lanefold.generate.output import Generated, generate

__all__ = ["Generated", "generate"]
