"""The real embedder and scorer on a small random model, so that whole labs take seconds."""

import time
from functools import cache

import numpy as np
import torch

from embryostream.inference.backends.weights import EMBEDDING_WIDTH
from embryostream.inference.bundle import Bundle, Ensemble
from embryostream.inference.encoder import embed
from embryostream.inference.manifest import (
    Architecture,
    Calibration,
    Manifest,
    NumericField,
    RecordFields,
)
from embryostream.inference.timeline import Timeline
from embryostream.monitoring.metrics import Metrics
from embryostream.schemas.changes import Change, DishFacts, EmbryoMarked, IntervalAssumed, RecordSet
from embryostream.schemas.errors import DamagedObjectError, UnavailableError
from embryostream.schemas.messages import Alert, CycleEvent, Frame
from embryostream.schemas.records import Marks, Record
from embryostream.schemas.settings import Settings
from embryostream.storage.archive import Archive
from embryostream.storage.newest import Newest
from embryostream.storage.outbox import Outbox
from embryostream.stream_processors.cycle_report import CycleReport
from embryostream.stream_processors.embedder import Embedder
from embryostream.stream_processors.scorer import Scorer
from support.text_encoder import EMBEDDING, TextEncoder

_orders = iter(time.time_ns, None)


@cache
def small_bundle(seed=0):
    torch.manual_seed(seed)
    age = NumericField(mean=35, spread=4, lowest=20, highest=46)
    fields = RecordFields(numeric={"age": age}, categories={"method": ("icsi", "ivf")})
    hours = NumericField(mean=10, spread=20, lowest=0, highest=168)
    features = dict.fromkeys(("phase", "t2", "t3", "pronuclei"), hours)
    shape = Architecture(
        frame_width=EMBEDDING_WIDTH,
        record_width=len(fields.owners),
        feature_width=2 * len(features),
        width=16,
        layers=2,
        heads=2,
    )
    ensemble = Ensemble(shape, 3)
    for weights in ensemble.parameters():
        torch.nn.init.normal_(weights, std=0.4)
    manifest = Manifest(
        basis="simulation",
        preprocessing=EMBEDDING.view.preprocessing,
        morphology_sha256=EMBEDDING.morphology_sha256,
        inputs="v+e+e'",
        features=features,
        architecture=shape,
        record_fields=fields,
        first_hour=0,
        last_hour=168,
        calibration=(Calibration(slope=(2, 2), intercept=(0, 0)),) * 3,
        familiar_distance=2,
        trained_on={"seed": seed},
        measured={},
    )
    return Bundle(manifest, ensemble)


class ScriptedBundle(Bundle):
    """Gives each frame the score written on it, less 0.05 if its cycle has no record."""

    def __init__(self):
        super().__init__(small_bundle().manifest, small_bundle().ensemble)

    def predict(self, questions):
        answers = []
        for question in questions:
            scores = question.vectors[question.asked, :1].astype(float).round(3)
            scores += 0 if question.record[1:].any() else -0.05
            answers.append((scores + np.array([0, -0.02, 0.02])).clip(0, 1).round(4))
        return answers


def frame(dish, well, run, look="GOOD", variant="", jpeg=b"", **fields):
    image = jpeg + f"{look} {dish} {well} {run} {variant}".encode()
    fields = {"order": next(_orders)} | fields
    return Frame(dish_id=dish, well=well, run=run, image=image, **fields)


def rounds(dish, wells, runs, look="GOOD"):
    return [frame(dish, well, run, look) for run in runs for well in wells]


def change(dish, body, author="source"):
    return Change(order=next(_orders), author=author, dish_id=dish, body=body)


def record(dish, cycle, author="source", **values):
    values = {"cycle_id": cycle} | values
    fields = {"fields": tuple(values)} if author == "person" else {}
    return change(dish, RecordSet(record=Record(**values), **fields), author)


def mark(embryo_id, hours=0, **marks):
    body = EmbryoMarked(embryo_id=embryo_id, hours=hours, marks=Marks(**marks), fields=tuple(marks))
    return change(embryo_id.rpartition("-")[0], body, "person")


def interval(dish, minutes=60):
    return change(dish, IntervalAssumed(minutes=minutes))


class MemoryStore:
    def __init__(self, tick=lambda: None):
        self.objects = {}
        self.reads = []
        self._tick = tick

    def put(self, key, data):
        self._tick()
        assert self.objects.setdefault(key, data) == data, f"{key} was overwritten"

    def get(self, key, offset=0, length=None):
        self.reads.append(key)
        if key not in self.objects:
            raise DamagedObjectError(key)
        return self.objects[key][offset:][:length]

    def names(self, folder):
        below = (key[len(folder) + 1 :] for key in self.objects if key.startswith(f"{folder}/"))
        return iter(sorted({key.split("/")[0] for key in below}))

    def keys(self, folder):
        return iter(sorted(key for key in self.objects if key.startswith(f"{folder}/")))

    def delete(self, key):
        self.objects.pop(key, None)


class Lab:
    """Holds cycle events until `score` is called, as a broker would."""

    def __init__(self, bundle=None, **settings):
        self.fail_after = None
        self.store = MemoryStore(self._tick)
        self.encoder = TextEncoder()
        self.metrics = Metrics()
        self.events, self.published = [], []
        self.newest = Newest()
        self.settings = Settings(**settings)
        self.restart(bundle or small_bundle())

    def clock(self):
        return 1.7e9

    def restart(self, bundle=None):
        self.bundle = bundle or self.bundle
        self.archive = Archive(self.store)
        self.outbox = Outbox(self.archive, self, self.metrics, self.clock)
        self.embedder = Embedder(self.encoder, self.outbox)
        self.scorer = Scorer(self.bundle, self.outbox, self.settings)

    def publish(self, messages):
        self._tick()
        self.events += [message for message in messages if isinstance(message, CycleEvent)]
        self.published += [message for message in messages if not isinstance(message, CycleEvent)]
        self.newest.add(messages)

    def accept(self, *inputs):
        for each in inputs:
            if isinstance(each, Change):
                self.outbox.submit(each)
        self.embedder.handle([each for each in inputs if isinstance(each, Frame)])

    def score(self):
        while self.events:
            taken = len(self.events)
            self.scorer.handle(self.events[:taken])
            del self.events[:taken]

    def send(self, *inputs):
        """Give what was published as a result, alerts aside."""
        before = len(self.published)
        self.accept(*inputs)
        self.score()
        return [message for message in self.published[before:] if not isinstance(message, Alert)]

    def catch_up(self):
        self.scorer.take_over()
        while self.scorer.catch_up():
            pass

    def ranking(self):
        (only,) = self.newest.rankings()
        return only

    def standing(self, embryo_id):
        (only,) = (entry for entry in self.ranking().embryos if entry.embryo_id == embryo_id)
        return only

    def row(self, dish, well, run):
        return by_frame(self.newest.rows())[dish, well, run]

    def _tick(self):
        if self.fail_after is not None:
            self.fail_after -= 1
            if self.fail_after < 0:
                self.fail_after = None
                raise UnavailableError("a fault made on purpose")


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def by_frame(rows):
    return {(row.dish_id, row.well, row.run): row for row in rows}


def scored_at_once(inputs, bundle=None):
    """What `score` gives for these frames and changes."""
    dishes = [
        DishFacts.of(dish, [i for i in inputs if isinstance(i, Change) and i.dish_id == dish])
        for dish in sorted({each.dish_id for each in inputs})
    ]
    newest = Newest()
    for cycle_id in {dish.cycle_id for dish in dishes}:
        members = [dish for dish in dishes if dish.cycle_id == cycle_id]
        frames = [
            [i for i in inputs if isinstance(i, Frame) and i.dish_id == d.dish_id] for d in members
        ]
        table = np.concatenate(
            [EMBEDDING.table(), *(embed(TextEncoder(), some) for some in frames)]
        )
        owner = np.repeat(np.arange(len(members)), list(map(len, frames)))
        timeline = Timeline(cycle_id, members, table, owner)
        report = CycleReport(timeline, bundle or small_bundle(), Metrics())
        newest.add([*report.rows(), report.ranking()])
    return newest
