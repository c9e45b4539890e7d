"""Pairs of functions, written on a line or two each."""

import lanefold

PROVED, REFUTED, TESTED, UNSUPPORTED = "proved", "refuted", "tested", "unsupported"


def function(name, signature, body):
    """`signature` has an `@` for the name, and `;` separates instructions."""
    lines = body.replace(";", "\n")
    return f"define {signature.replace('@', f'@{name}', 1)} {{\n{lines}\n}}\n"


def pair(signature, source, target, prelude=""):
    """`signature` may be one for each side."""
    signatures = (signature, signature) if isinstance(signature, str) else signature
    sides = map(function, ("src", "tgt"), signatures, (source, target))
    return "\n".join([prelude, *sides])


def result(*parts, **options):
    (found,) = lanefold.check(pair(*parts), **options)
    return found


def verdicts(signature, a, b, prelude=""):
    """For `a` replaced by `b`, and for `b` replaced by `a`."""
    back = signature if isinstance(signature, str) else signature[::-1]
    return result(signature, a, b, prelude).verdict, result(back, b, a, prelude).verdict


# The second can stand for the first, and the first for the second, or not.
BOTH_WAYS, ONE_WAY, NEITHER = (PROVED, PROVED), (PROVED, REFUTED), (REFUTED, REFUTED)
