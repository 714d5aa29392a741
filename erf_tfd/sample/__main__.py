"""Write the sample: python -m erf_tfd.sample DIR"""

import typer

from erf_tfd.errors import foreign_file_error
from erf_tfd.sample import PLANTED, make_sample
from erf_tfd.storage.paths import locate, write_atomically


def main(folder: str) -> None:
    clips = {locate(folder) / name: content for name, content in make_sample().items()}
    for path, content in clips.items():
        if path.exists() and path.read_bytes() != content:
            raise SystemExit(str(foreign_file_error(path)))
    for path, content in clips.items():
        write_atomically(path, content)
    spans = [f"{m} {start:.2f}-{end:.2f} s" for m in PLANTED for start, end in PLANTED[m]]
    print(f"Planted in forged.mp4: {', '.join(spans)}")


typer.run(main)
