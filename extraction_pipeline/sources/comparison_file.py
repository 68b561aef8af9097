"""Read compare.yaml, which has exchange rates and the user's own product matches for `compare`."""

from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, ValidationError, model_validator

from extraction_pipeline.common.values import Locale, read_currency
from extraction_pipeline.errors import SourceError
from extraction_pipeline.settings import Settings
from extraction_pipeline.sources.alert_rules import NUMBER
from extraction_pipeline.sources.options import OneOrMore, Options
from extraction_pipeline.sources.yaml_file import YamlFile, explain


def _currency(written: str) -> str:
    if code := read_currency(written, Locale()):
        return code
    raise ValueError(f"`{written}` is not a currency. Write its code, such as EUR or USD")


def _rate(written: Any) -> Any:
    if not (isinstance(written, str) and NUMBER.fullmatch(written) and Decimal(written) > 0):
        raise ValueError("a rate is a number above 0 with a point, such as 0.92")
    return written


Currency = Annotated[str, AfterValidator(_currency)]
Keys = dict[str, OneOrMore[str]]  # by source


class ComparisonOptions(Options):
    currency: Currency | None = None
    """The currency to compare in. By default, the one that most of a product's sources use."""
    rates: dict[Currency, Annotated[Decimal, BeforeValidator(_rate)]] = {}
    """What one unit of another currency is worth in `currency`."""
    same: dict[str, Keys] = {}
    """A name for a product, and its record's key or address in each source."""
    ignore: Keys = {}
    """Records that are compared with nothing."""

    @model_validator(mode="after")
    def _check_base(self) -> Self:
        if self.rates and not self.currency:
            raise ValueError("`rates` need the currency that they lead to; add `currency: EUR`")
        return self


class ComparisonFile:
    """Load compare.yaml, or raise SourceError. Without the file, the options are empty."""

    def __init__(self, settings: Settings) -> None:
        self.options = ComparisonOptions()
        path = settings.comparison
        # If compare.yaml is missing, compare.yml or compare.yaml.txt is read in its place.
        misnamed = [path.with_suffix(".yml"), path.with_suffix(".yaml.txt")]
        if not (found := next((each for each in (path, *misnamed) if each.exists()), None)):
            return
        self._file = file = YamlFile(found)
        if not isinstance(data := file.data or {}, dict):
            raise SourceError(f"{file.where()}: expected keys such as `same:` and `rates:`.")
        try:
            given = {key: value for key, value in data.items() if value is not None}
            self.options = ComparisonOptions.model_validate(given)
        except ValidationError as error:
            # Pydantic ends the place of a bad key in a mapping with "[key]", which nobody typed.
            raise SourceError(
                explain(error, ComparisonOptions, file).replace(".[key]", "")
            ) from None

    def where(self, *place: str | int) -> str:
        """Return the file and line of a key, for a message."""
        return self._file.where(place)
