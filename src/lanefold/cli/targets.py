"""`lanefold targets`: the names that `--target` takes."""

import typer

from lanefold.cli.exits import reporting_errors

# The features that most decide the code's speed.
_NOTABLE = (
    *("sse2", "avx2", "avx512bw", "avx512vbmi", "avx512vnni", "avxvnni"),
    *("neon", "dotprod", "i8mm", "hvx-length128b", "16-bit-insts", "dot7-insts"),
)


@reporting_errors()
def targets() -> None:
    """List the targets, which of them this machine can run, and the commands that take each."""
    from lanefold.targets import NATIVE, cpu, hosted, names
    from lanefold.targets.nvidia.cpus import FAMILY as NVIDIA

    width = max(map(len, names()))
    typer.echo(f"{'target':{width}}  runs here  {'good for':15}  vector features")
    for name in names():
        found = hosted(cpu(name))
        is_cuda = found.architecture == NVIDIA.architecture
        uses = "opt compile" + " jit" * (found.runs_here or is_cuda)
        features = " ".join(feature for feature in _NOTABLE if feature in found.features)
        remark = f" ({found.name})" if name == NATIVE else ""
        runs = "yes" if found.runs_here else "on a GPU" if is_cuda else "no"
        typer.echo(f"{name:{width}}  {runs:9}  {uses:15}  {features}{remark}".rstrip())
