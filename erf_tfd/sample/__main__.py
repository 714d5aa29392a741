"""Write the sample: python -m erf_tfd.sample DIR"""

import typer

from erf_tfd.sample import PLANTED, make_sample
from erf_tfd.storage import locate, write_atomically


def main(folder: str) -> None:
    for name, content in make_sample().items():
        write_atomically(locate(folder) / name, content)
    spans = [f"{m} {start:.2f}-{end:.2f} s" for m in PLANTED for start, end in PLANTED[m]]
    print(f"Planted in forged.mp4: {', '.join(spans)}")


typer.run(main)
