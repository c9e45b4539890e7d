"""A peephole optimizer and instruction selector whose rewrite rules are proved."""

from lanefold.errors import Error, UnsupportedError

__all__ = ["Error", "UnsupportedError"]
