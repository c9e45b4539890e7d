"""The rule language and its engine, and the rewrites that are algorithms.

rule, matcher, driver   rules as data, where they apply, and whether they pay
fold, flags             the constants and the fast-math flags of a replacement
regroup, sums           sums in the narrowest lanes
rescale, multipliers    division by a constant as a multiply
collapse, tabulate      functions of few bits, which `enumeration` finds
bounds                  a float's clamp as a minimum and a maximum
"""
