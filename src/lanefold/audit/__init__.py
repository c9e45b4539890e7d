"""What a maintainer should hear of a rule file, beside whether each rule is true.

overlaps   rules that earlier ones hide
order      proofs that leave out what earlier rules take
cycles     rules that never finish
examples   rules matched against the patterns of others
findings   those and the verdicts, as findings that a baseline can accept
"""
