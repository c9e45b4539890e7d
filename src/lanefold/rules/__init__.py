"""Target-independent rules, a file for each topic.

catalog, extended      the rules of each pass: for every kernel, and for LLVM IR and fast math
packing                forms for the selector of a target that packs a word
variables, spellings   what the topics share
options                the names in `needs=`
files                  reads a user's rules
"""
