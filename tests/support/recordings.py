"""One recording, written in each format that instruments export."""

import io
import sqlite3
import zipfile
from contextlib import closing
from datetime import datetime, timedelta
from typing import NamedTuple

import av
import numpy as np
import simplejpeg
from PIL import Image

from embryostream.ingest.export import Export
from embryostream.schemas.settings import Settings

DISH = "D2024.01.15_S01234_I9999"
FERTILISED = datetime(2024, 1, 15, 12)  # noqa: DTZ001 - instruments keep wall time
PATIENT = "Doe Jane"


class Shot(NamedTuple):
    well: int
    run: int
    plane: int
    hours: float
    image: bytes


def jpeg(*seed):
    pixels = np.random.default_rng([abs(n) * 2 + (n < 0) for n in seed]).integers(0, 255, (25, 25))
    pixels = np.kron(pixels, np.ones((8, 8))).astype(np.uint8)
    return simplejpeg.encode_jpeg(pixels[..., None], 90, "GRAY", "Gray")


def recording(wells=(1, 2), runs=(1, 2, 3), planes=(0,), step=0.25):
    return [
        Shot(well, run, plane, (run - 1) * step, jpeg(well, run, plane))
        for run in runs
        for well in wells
        for plane in planes
    ]


def put(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def pixels_of(image):
    return np.asarray(Image.open(io.BytesIO(image)).convert("L"))


def encoded(pixels, kind):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return buffer.getvalue()


def named(out, shots, dish=DISH):
    for well, run, plane, _, image in shots:
        put(out / f"F{plane}" / f"{dish}_WELL{well}_RUN{run}.jpeg", image)


def plane_folders(out, shots, dish=DISH):
    for well, run, plane, _, image in shots:
        put(out / f"{dish.replace('.', '_')}_pdb/WELL{well:02}/F{plane}/{run:03}.jpg", image)


def nantes(out, shots):
    for well, run, plane, _, image in shots:
        folder = f"embryo_dataset_F{plane}" if plane else "embryo_dataset"
        put(out / folder / f"AB12-{well}" / f"{DISH}_WELL{well}_RUN{run}.jpeg", image)
    for well in {shot.well for shot in shots}:
        time_file(out, well, {shot.run: shot.hours for shot in shots if shot.well == well})


def time_file(out, well, hours):
    text = "frame_index,time\n" + "".join(f"{run},{hour}\n" for run, hour in hours.items())
    put(out / f"embryo_dataset_time_elapsed/AB12-{well}_timeElapsed.csv", text.encode())


def hours_in_name(out, shots):
    for well, run, plane, hours, image in shots:
        put(out / f"{DISH}-{well}_{run:04}_{hours}_t2_{plane}.jpg", image)


def days(wall):
    return (wall - datetime(1899, 12, 30)) / timedelta(days=1)  # noqa: DTZ001


def pdb(out, shots, fertilised=FERTILISED, name=DISH):
    out.mkdir(parents=True, exist_ok=True)
    path = out / f"{name}.pdb"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute("CREATE TABLE GENERAL (Type TEXT, Par TEXT, Val TEXT)")
        db.execute("CREATE TABLE IMAGES (Well INT, Run INT, Focal INT, Time REAL, Image BLOB)")
        db.execute("INSERT INTO GENERAL VALUES ('Patient', 'Name', ?)", (PATIENT,))
        if fertilised:
            value = str(days(fertilised))
            db.execute("INSERT INTO GENERAL VALUES ('Slide', 'Fertilization', ?)", (value,))
        append(db, shots, fertilised or FERTILISED)
    return path


def append(db, shots, fertilised=FERTILISED):
    rows = ((*shot[:3], days(fertilised) + shot.hours / 24, shot.image) for shot in shots)
    db.executemany("INSERT INTO IMAGES VALUES (?, ?, ?, ?, ?)", rows)


def video(path, images, codec="libx264", crf=12):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        container.metadata["title"] = "Geri"
        options = {"crf": str(crf)} if codec == "libx264" else {"qmin": "1", "qmax": "2"}
        stream = container.add_stream(codec, rate=7, options=options)
        stream.cctx.height, stream.cctx.width = pixels_of(images[0]).shape
        stream.cctx.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels_of(image), "gray")))
        container.mux(stream.encode())
    return path


def videos(out, shots, suffix="mp4", codec="libx264", dish=DISH, **options):
    for well, plane in {(shot.well, shot.plane) for shot in shots}:
        images = [shot.image for shot in shots if (shot.well, shot.plane) == (well, plane)]
        name = f"well{well:02}_zid{4 + plane // 15:02}.{suffix}"
        video(out / dish / name, images, codec, **options)


def zipped(folder):
    path = folder.with_name(f"{folder.name}.zip")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.rglob("*"):
            archive.write(file, file.relative_to(folder))
    return path


def export_of(*paths, **settings):
    return Export(paths, Settings(**{"interval": "15m", "timezone": "UTC"} | settings))


def frames_in(*paths, **settings):
    export = export_of(*paths, **settings)
    dishes = (dish.dish_id for dishes in export.cycles.values() for dish in dishes)
    return [frame for dish_id in dishes for frame in export.frames(dish_id)]
