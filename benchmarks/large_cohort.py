"""How long `train` takes from kept embeddings, and in how much memory. Other flags go to it.

Embedding a large cohort at an incubator's rate takes days on two cores. With --minutes, each frame
of a coarser export is linked under every run until the next, which gives the files and tokens of a
finer one.
"""

import argparse
import csv
import os
import re
import subprocess
import time
from pathlib import Path

from common import print_header, print_row

from support.cluster import COMMAND

RUN = re.compile(r"(?<=_RUN)\d+")


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def link_frames(dish, copies, out):
    out.mkdir(parents=True)
    names = {path.name for path in dish.iterdir()}
    for name in names:
        run = int(RUN.search(name)[0])
        first = (run - 1) * copies + 1
        for held in range(copies if RUN.sub(str(run + 1), name) in names else 1):
            (out / RUN.sub(str(first + held), name)).hardlink_to(dish / name)


def join(exports, minutes, out):
    tables = {"records.csv": [], "outcomes.csv": [], "truth/embryos.csv": []}
    for export in exports:
        for name, rows in tables.items():
            rows.extend(rows_of(export / name))
        for record in tables["records.csv"]:
            if (dish := export / "frames" / record["dish_id"]).exists():
                interval = int(record["interval"].removesuffix("m"))
                record["interval"] = f"{minutes or interval}m"
                link_frames(dish, interval // (minutes or interval), out / "frames" / dish.name)
    (out / "truth").mkdir()
    for name, rows in tables.items():
        with (out / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", nargs="+", type=Path, help="written by `embryostream simulate`")
    parser.add_argument("--joined", type=Path, required=True, help="made if it is not there")
    parser.add_argument("--minutes", type=int, help="between the joined export's frames")
    args, flags = parser.parse_known_args()
    cohort = args.joined
    if not cohort.exists():
        join(args.exports, args.minutes, cohort)

    tables = "--records", cohort / "records.csv", "--outcomes", cohort / "outcomes.csv"
    began = time.perf_counter()
    process = subprocess.Popen([*COMMAND, "train", cohort / "frames", *tables, *flags])
    _, status, used = os.wait4(process.pid, 0)
    if status:
        parser.exit(1, "`train` failed.\n")
    figures = (time.perf_counter() - began) / 60, (used.ru_utime + used.ru_stime) / 60
    print_header("Embryos", "Frames", "Minutes", "Processor minutes", "Peak GB")
    print_row(
        len(rows_of(cohort / "outcomes.csv")),
        sum(len(names) for _, _, names in os.walk(cohort / "frames")),
        *(f"{figure:.1f}" for figure in (*figures, used.ru_maxrss * 1024 / 1e9)),
    )


if __name__ == "__main__":
    main()
