"""What a lab knows about a dish and, later, about its embryos."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from embryostream.schemas.identifiers import Identifier

Fate = Literal["transfer", "freeze", "discard"]
Pgt = Literal["euploid", "mosaic", "aneuploid", "no result"]
IntervalMinutes = Annotated[float, Field(ge=1, le=24 * 60)]
KeyedHash = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]

MAX_HOURS = 168.0
"""Culture ends with day 7."""
NUMERIC_FIELDS = ("age", "bmi", "amh", "oocytes")
CATEGORY_FIELDS = ("method", "egg_source")


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Record(Frozen):
    """One dish's row. It has no field that could hold a name or a birth date."""

    cycle_id: Identifier | None = None
    inseminated_at: AwareDatetime | None = None
    first_frame_at: AwareDatetime | None = None
    interval_minutes: IntervalMinutes | None = None
    patient_key: KeyedHash | None = None
    egg_provider_key: KeyedHash | None = None
    egg_source: Literal["own", "donor"] | None = None
    age: Annotated[float, Field(ge=14, le=60)] | None = None
    bmi: Annotated[float, Field(ge=12, le=70)] | None = None
    amh: Annotated[float, Field(ge=0, le=40)] | None = None
    oocytes: Annotated[float, Field(ge=1, le=100)] | None = None
    method: Literal["ivf", "icsi"] | None = None


class Marks(Frozen):
    """What people have decided or found out about one embryo."""

    fate: Fate | None = None
    biopsied: bool = False
    pgt: Pgt | None = None
    abnormally_fertilised: bool = False

    @property
    def apart(self) -> bool:
        """It is shown apart and never ranked, whatever it looks like."""
        return self.pgt == "aneuploid" or self.abnormally_fertilised


class Outcome(Frozen):
    embryo_id: str
    fate: Fate
    births_per_embryo: float | None = None
    """Births of its transfer over the embryos transferred; None while unknown."""
    nonviable: bool = False
    """Discarded as arrested or abnormal."""
