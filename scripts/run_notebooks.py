"""Run the notebooks, and check that their stored outputs are current, or store new ones.

Pictures are not compared, since their bytes depend on the machine. A notebook sees no corpus and an
empty cache, so that it shows the same everywhere.
"""

import argparse
import contextlib
import difflib
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from execnb.shell import CaptureShell
from fastcore.nbio import read_nb, write_nb
from nbdev.clean import clean_nb

NBS = Path(__file__).resolve().parents[1] / "nbs"


def shown(notebook: Any) -> list[str]:
    """The lines of text in a notebook's outputs. A picture or a sound stands as its type."""
    parts = []
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        data = output.get("data") or {"text/plain": output["text"]}
        parts += ["".join(data[kind]) if kind.startswith("text/") else kind for kind in sorted(data)]
    return "\n".join(parts).splitlines()


def run(path: Path, save: bool) -> str:
    """What is wrong with a notebook, or ""."""
    notebook = read_nb(path)
    stored = shown(notebook)
    with TemporaryDirectory() as empty, contextlib.chdir(path.parent):
        os.environ.update(
            PAPERLIB_DATA=empty, PAPERLIB_CACHE=empty, TQDM_DISABLE="1", COLUMNS="110", LINES="60"
        )
        shell = CaptureShell(path, mpl_format="png")
        try:
            shell.run_all(notebook, exc_stop=True)
        except Exception:
            return str(shell.prettytb(fname=path))
    clean_nb(notebook, allowed_cell_metadata_keys=["tags"])
    if save:
        write_nb(notebook, path)
    elif changes := list(difflib.unified_diff(stored, shown(notebook), "stored", "now", lineterm="", n=1)):
        return "\n".join([f"{path} has stale outputs: run `make outputs`.", *changes[:20]])
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all")
    parser.add_argument("--save", action="store_true", help="store the outputs")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 4))
    args = parser.parse_args()
    paths = [path.resolve() for path in args.notebooks] or sorted(NBS.glob("**/[!.]*.ipynb"))
    paths = [path for path in paths if ".ipynb_checkpoints" not in path.parts]
    # Each notebook gets a process of its own, which starts with the slow imports done.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "pandas", "scipy.signal", "seaborn"])
    with ProcessPoolExecutor(args.workers, context, max_tasks_per_child=1) as pool:
        faults = list(filter(None, pool.map(partial(run, save=args.save), paths)))
    print(*faults, f"notebooks: {len(paths) - len(faults)} passed, {len(faults)} failed", sep="\n\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
