"""An export whose frames say in words how good each embryo is, and an encoder that reads them."""

import csv
import zlib
from datetime import UTC, datetime, timedelta

import numpy as np

from embryostream.inference.embedding import PIXELS, Embedding
from embryostream.inference.views import TIGHT
from embryostream.schemas.quality import Quality
from embryostream.storage.jpeg import END_MARKER
from support.recordings import jpeg, put
from support.text_encoder import show

HOURS = range(20, 117, 24)
ARREST = -3
START = datetime(2020, 1, 15, tzinfo=UTC)


def write_clinic(folder, cycles, seed=0, arrested=1, hours=HOURS, first=0):
    """Each cycle has two single transfers, and embryos that stop on day 3. Give the arguments."""
    rng, picture, tables = np.random.default_rng(seed), jpeg(0), ([], [], [])
    for cycle in range(first, first + cycles):
        dish, age = f"D2020.01.15_S{cycle:05}_I{100 + cycle % 2}", int(rng.integers(26, 44))
        tables[0].append(
            {
                "cycle_id": f"C{cycle}",
                "dish_id": dish,
                "patient_id": f"P{cycle}",
                "inseminated_at": START.isoformat(),
                "first_frame_at": (START + timedelta(hours=hours.start)).isoformat(),
                "interval": f"{hours.step}h",
                "age": age,
                "method": ("ivf", "icsi")[cycle % 2],
            }
        )
        for well in range(1, 3 + arrested):
            quality, kept, name = rng.normal(), well < 3, f"{dish}-{well}"
            chance = kept / (1 + np.exp(0.4 + 0.05 * (age - 35) - 2 * quality))
            tables[1].append(
                {
                    "embryo_id": name,
                    "fate": "transfer" if kept else "discard",
                    "transfer_id": well if kept else "",
                    "births": int(rng.random() < chance) if kept else "",
                    "discard_reason": "" if kept else "arrested",
                    "grade": ("4AA" if quality + rng.normal() > 0 else "3BB") * kept,
                }
            )
            tables[2].append({"embryo_id": name, "chance": chance})
            for run, hour in enumerate(hours, 1):
                look = quality * hour / hours.stop if kept or hour < 72 else ARREST
                path = folder / "frames" / f"{dish}_WELL{well}_RUN{run}.jpeg"
                put(path, picture + f"{look:.3f} {name} {run}".encode())
    for name, rows in zip(("records", "outcomes", "truth/embryos"), tables, strict=True):
        write_table(folder / f"{name}.csv", rows)
    return arguments(folder)


def write_table(path, rows):
    with put(path, b"").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def arguments(folder):
    tables = "--records", folder / "records.csv", "--outcomes", folder / "outcomes.csv"
    return [folder / "frames", *tables, "--embeddings", folder / "kept"]


class Encoders:
    """Stands in for `open_encoder`, and counts the frames that its encoders are given."""

    def __init__(self):
        self.embedded = 0

    def __call__(self, backend, *, video, masks, morphology, encoder, view, **_):
        return _Reader(self, Embedding(morphology.sha256, video, masks, encoder, view or TIGHT))


class _Reader:
    def __init__(self, owner, embedding):
        self._owner, self.embedding = owner, embedding

    def embed(self, images, masks=(), turn=0):
        table = self.embedding.table(len(images))
        table["quality"] = Quality.GOOD
        if self.embedding.encoder == PIXELS:
            table["vector"] = np.reshape([int(128 + 30 * _look(i)) for i in images], (-1, 1))
            return table
        self._owner.embedded += len(images)
        for row, image in zip(table, images, strict=True):
            rng, look = np.random.default_rng(zlib.crc32(image)), _look(image)
            vector = rng.normal(size=self.embedding.width)
            row["vector"] = vector + look * (np.arange(len(vector)) % 4 == 0)
            show(row["sight"], "t4" if look == ARREST else "tB")
        return table


def _look(image):
    return float(image.rpartition(END_MARKER)[2].split()[0])
