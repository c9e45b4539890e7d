"""Any bytes are read as LLVM IR, or refused with a `lanefold.Error`."""

import lanefold
from lanefold.llvm import source
from tests.soak import mutation

MODULES = ["lanefold.llvm"]


def example(rng):
    is_file = rng.random() < 0.2
    text = rng.choice(mutation.FILES).read_text() if is_file else mutation.some_function(rng)
    return vary(rng, text.encode())


def vary(rng, data):
    text = mutation.mutated(rng, data.decode(errors="surrogateescape"), mutation.OF_SYNTAX)
    return text.encode(errors="surrogateescape")


def check(data):
    try:
        text = source.verified(data, "input")
    except lanefold.Error:
        return "refused"
    module = source.Module(text)
    assert str(module) == text
    # All of this is read only when it is asked for.
    read = [module.triple, module.datalayout, module.definitions]
    for function in module.functions:
        read += function.signature, function.attributes
        for each in function.instructions:
            read += each.parts, each.uses, each.metadata, each.debug_location
    return "read"
