"""`lanefold targets`: the names that `--target` takes."""

import typer

# The features that most decide a kernel's speed.
_NOTABLE = "sse2", "avx2", "avx512bw", "avx512vbmi", "avx512vnni", "avxvnni"


def targets() -> None:
    """List the targets, and which of them this machine can run."""
    from lanefold.targets import cpu, names

    width = max(map(len, names()))
    typer.echo(f"{'target':{width}}  runs here  vector features")
    for name in names():
        found = cpu(name)
        features = " ".join(feature for feature in _NOTABLE if feature in found.features)
        remark = f" ({found.name})" if found.name != name else ""
        typer.echo(f"{name:{width}}  {'yes' if found.runs_here else 'no':9}  {features}{remark}")
