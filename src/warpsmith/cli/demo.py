"""warpsmith demo"""

from functools import partial
from pathlib import Path

from warpsmith.cli.options import OutputDirOption


def show_demo(output_dir: OutputDirOption = Path("build")) -> None:
    """Take an example through the whole loop, printing each command."""
    from warpsmith.api.demo import demo

    demo(output_dir=output_dir, echo=partial(print, flush=True))
