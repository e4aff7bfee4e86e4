"""The `ordmix` program, also run as `python -m ordmix`."""

import gc

from ordmix.cli import main


def run_program() -> int:
    # Collecting garbage among the imported modules, on the way in and on the way out, would be a
    # quarter of a short command's time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run_program())
