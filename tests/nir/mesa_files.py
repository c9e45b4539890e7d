"""Writes small rule files in Mesa's syntax."""

from lanefold.rules.files import load_rules

HEADER = "import nir_algebraic\na, b, c, d = 'abcd'\nrules = [\n"
FOOTER = "]\nprint(nir_algebraic.AlgebraicPass('mine', rules).render())\n"
FIRST_LINE = HEADER.count("\n") + 1


def write(folder, *rules):
    path = folder / "rules.py"
    path.write_text(HEADER + "".join(f"   {rule},\n" for rule in rules) + FOOTER)
    return path


def load(folder, *rules):
    return load_rules(write(folder, *rules))
