from __future__ import annotations

from nnetkit.cli.tool import tool


@tool(
    usage="",
    example="cuda-compiled || echo 'train with --use-gpu=no'",
    arguments=0,
    kaldi_name="cuda-compiled",
)
def main(arguments: list[str]) -> None:
    """Succeed if the GPU back end is installed, which Kaldi's scripts ask before they use it.

    It looks for no GPU, since the jobs may run on other machines.
    """
    from nnetkit.backends.cuda.device import import_cupy

    import_cupy()
