"""Patients, their cycles, and the dishes that hold the embryos."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from embryostream.schemas.errors import InputError
from embryostream.simulator.chance import true_chance
from embryostream.simulator.development import Development, draw_development
from embryostream.simulator.fates import Outcome, culture_hours, decide_fates
from embryostream.simulator.optics import Instrument, draw_instrument, other_maker

INTERVAL = timedelta(minutes=20)
WARMED_SHARE = 0.6
FAULTS = 0.02

_HOUR = timedelta(hours=1)
_INSTRUMENTS = 40
_FIRST_DAY = datetime(2022, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Fault:
    kind: str  # dark or blurred
    start: float
    end: float


@dataclass(frozen=True)
class Embryo:
    """All that is needed to draw the embryo's well at any hour, and the truth about it."""

    embryo_id: str
    well: int
    seed: int
    instrument: Instrument
    development: Development
    chance: float
    birth: bool  # whether a transfer would give one, known for every embryo
    outcome: Outcome
    removed_at: float
    fault: Fault | None

    def stage(self, hours: float) -> str:
        return "empty" if hours > self.removed_at else self.development.stage(hours)

    def fault_at(self, hours: float) -> str | None:
        fault = self.fault
        return fault.kind if fault and fault.start <= hours < fault.end else None


@dataclass(frozen=True)
class Dish:
    dish_id: str
    embryos: tuple[Embryo, ...]
    first_frame_after: timedelta  # from insemination
    interval: timedelta
    run_count: int

    def hours(self, run: int) -> float:
        return (self.first_frame_after + (run - 1) * self.interval) / _HOUR

    def runs(self, until_hours: float | None = None) -> list[int]:
        runs = range(1, self.run_count + 1)
        return [run for run in runs if until_hours is None or self.hours(run) <= until_hours]


@dataclass(frozen=True)
class Patient:
    """A patient as she is at one cycle. `age` is the egg provider's."""

    patient_id: str
    egg_provider_id: str
    age: float
    bmi: float
    amh: float
    pace: float
    vigour: float

    @property
    def egg_source(self) -> str:
        return "own" if self.egg_provider_id == self.patient_id else "donor"


@dataclass(frozen=True)
class Cycle:
    cycle_id: str
    patient: Patient
    inseminated_at: datetime
    oocytes: int
    method: str
    unrecorded: frozenset[str]  # the fields that its record leaves blank
    dishes: tuple[Dish, ...]

    @property
    def embryos(self) -> list[Embryo]:
        return [embryo for dish in self.dishes for embryo in dish.embryos]


def draw_cohort(
    cycles: int,
    seed: int,
    *,
    interval: timedelta = INTERVAL,
    warmed_share: float = WARMED_SHARE,
    faults: float = FAULTS,
    inseminated_at: datetime | None = None,
    other_optics: float = 0,
) -> list[Cycle]:
    """Draw cycles. The biology depends on the seed alone, and more cycles only add to the list.

    `faults` is the share of embryos with a dark or blurred spell. `inseminated_at` starts every
    cycle at that time, where they would otherwise be spread over months. `other_optics` is the
    share of instruments that are not like an EmbryoScope.
    """
    shares = {
        "warmed share": warmed_share,
        "fault rate": faults,
        "share of other optics": other_optics,
    }
    _check(cycles, seed, interval, shares)
    lab = np.random.default_rng([seed, 0])
    numbers = lab.choice(9000, _INSTRUMENTS, replace=False) + 1000
    instruments = [draw_instrument(lab, int(number)) for number in numbers]
    for index in range(round(other_optics * _INSTRUMENTS)):
        instruments[index] = other_maker(
            np.random.default_rng([seed, 0, 1, index]), instruments[index]
        )
    first_slide = int(lab.integers(100_000))
    opened = _FIRST_DAY + timedelta(days=int(lab.integers(365)))
    cohort: list[Cycle] = []
    for number in range(1, cycles + 1):
        rng = np.random.default_rng([seed, number])
        start = opened + timedelta(days=number // 4, minutes=int(rng.integers(9 * 60, 15 * 60)))
        if cohort and rng.random() < 0.15:
            earlier = cohort[-int(rng.integers(1, min(len(cohort), 400) + 1))].patient
            patient = replace(earlier, age=round(earlier.age + rng.uniform(0.1, 0.5), 1))
        else:
            patient = _draw_patient(rng, f"{seed}-{number:04d}")
        booking = _Booking(
            cycle_id=f"C{seed}-{number:04d}",
            inseminated_at=inseminated_at or start,
            instrument=instruments[rng.integers(_INSTRUMENTS)],
            slide=first_slide + 2 * number,
            interval=interval,
        )
        cohort.append(_draw_cycle(rng, patient, booking, warmed_share, faults))
    return cohort


@dataclass(frozen=True)
class _Booking:
    cycle_id: str
    inseminated_at: datetime
    instrument: Instrument
    slide: int
    interval: timedelta


def _check(cycles: int, seed: int, interval: timedelta, shares: dict[str, float]) -> None:
    if cycles < 1:
        raise InputError(f"Cannot simulate {cycles} cycles: ask for 1 or more.")
    if seed < 0:
        raise InputError(f"The seed {seed} is negative: give 0 or more.")
    if not timedelta(minutes=1) <= interval <= 24 * _HOUR or interval.microseconds:
        raise InputError(f"Cannot image every {interval}: give whole seconds, from 1m to 24h.")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise InputError(f"The {name} is {share}: give a number from 0 to 1.")


def _draw_patient(rng: np.random.Generator, suffix: str) -> Patient:
    donor = rng.random() < 0.08
    age = rng.uniform(21, 34) if donor else float(np.clip(rng.normal(35.5, 4.6), 21, 46))
    return Patient(
        patient_id=f"P{suffix}",
        egg_provider_id=f"E{suffix}" if donor else f"P{suffix}",
        age=round(age, 1),
        bmi=round(16 + 8 * math.exp(rng.normal(0, 0.42)), 1),
        amh=round(2.2 * math.exp(rng.normal(-0.07 * (age - 35), 0.65)), 2),
        pace=rng.normal(),
        vigour=rng.normal(),
    )


def _draw_cycle(
    rng: np.random.Generator,
    patient: Patient,
    booking: _Booking,
    warmed_share: float,
    faults: float,
) -> Cycle:
    oocytes = 2 + int(rng.poisson(8.3 * (patient.amh / 2.2) ** 0.4))
    count = int(np.clip(rng.binomial(oocytes, 0.74), 1, 2 * booking.instrument.wells))
    icsi = rng.random() < 0.6
    blank_rates = {"age": 0.02, "bmi": 0.15, "amh": 0.25, "oocytes": 0.05, "method": 0.03}
    unrecorded = frozenset(name for name, rate in blank_rates.items() if rng.random() < rate)
    lives = [
        draw_development(rng, age=patient.age, icsi=icsi, pace=patient.pace, vigour=patient.vigour)
        for _ in range(count)
    ]
    chances = [true_chance(life, patient.age) for life in lives]
    births = [rng.random() < chance for chance in chances]
    seeds = rng.integers(2**62, size=count)
    # Streams of their own, so that the lab's settings cannot shift the draws above or each other.
    fate_rng, fault_rng = rng.spawn(2)
    end = culture_hours(lives)
    outcomes = decide_fates(
        fate_rng,
        lives,
        births,
        cycle_id=booking.cycle_id,
        age=patient.age,
        ended_on=(booking.inseminated_at + end * _HOUR).date(),
        warmed_share=warmed_share,
    )

    # Spread over a whole interval, so that a coarse export still shows every hour of culture.
    loading = rng.random() * max(booking.interval, _HOUR)
    first = timedelta(minutes=10 + loading // timedelta(minutes=1))
    empty_runs = int(rng.choice(3, p=(0.92, 0.04, 0.04)))
    run_count = (end * _HOUR - first) // booking.interval + 1 + empty_runs
    split = count > booking.instrument.wells or (count > 5 and rng.random() < 0.05)
    dishes = []
    for offset, members in enumerate(np.array_split(np.arange(count), 2 if split else 1)):
        dish_id = (
            f"D{booking.inseminated_at + first:%Y.%m.%d}"
            f"_S{(booking.slide + offset) % 100_000:05d}_I{booking.instrument.number}"
        )
        embryos = tuple(
            Embryo(
                embryo_id=f"{dish_id}-{well}",
                well=well,
                seed=int(seeds[index]),
                instrument=booking.instrument,
                development=lives[index],
                chance=chances[index],
                birth=births[index],
                outcome=outcomes[index],
                removed_at=end,
                fault=_draw_fault(fault_rng, faults, end),
            )
            for well, index in enumerate(members, start=1)
        )
        dishes.append(Dish(dish_id, embryos, first, booking.interval, run_count))
    method = "ICSI" if icsi else "IVF"
    return Cycle(
        booking.cycle_id,
        patient,
        booking.inseminated_at,
        oocytes,
        method,
        unrecorded,
        tuple(dishes),
    )


def _draw_fault(rng: np.random.Generator, rate: float, end: float) -> Fault | None:
    if rng.random() >= rate:
        return None
    start = rng.uniform(0, end - 7)
    return Fault("dark" if rng.random() < 0.5 else "blurred", start, start + rng.uniform(7, 16))
