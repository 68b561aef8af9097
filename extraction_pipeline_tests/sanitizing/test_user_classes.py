from decimal import Decimal
from enum import Enum

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator, model_validator

from extraction_pipeline import ExtractionError, sanitize
from extraction_pipeline.common.records import Record
from extraction_pipeline.sanitizing import finish_records
from extraction_pipeline.sources import schema_of


class Condition(Enum):
    NEW = "new"
    USED = "used"


class Offer(BaseModel):
    seller: str = Field(alias="sellerName")
    low: Decimal = Decimal(0)
    high: Decimal | None

    @field_validator("seller")
    @classmethod
    def known(cls, seller):
        if seller == "?":
            raise ValueError("nobody")
        return seller

    @model_validator(mode="after")
    def ordered(self):
        if self.high is not None and self.low > self.high:
            raise ValueError("low is above high")
        return self


class Product(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sku: str
    barcode: str = "none"
    condition: Condition | None = None
    site: HttpUrl | None = None
    offers: list[Offer] = []

    @field_validator("sku", "barcode")
    @classmethod
    def upper(cls, code):
        if code == "crash":
            raise KeyError(code)
        if not code.isalnum():
            raise ValueError("is not a code")
        return code.upper()


def test_the_result_is_an_instance_with_aliases_and_defaults():
    raw = {"sku": "k1", "condition": "NEW", "barcode": None, "offers": [{"sellerName": "Ann"}]}
    expected = Product(sku="K1", condition="new", offers=[Offer(sellerName="Ann", high=None)])
    data, rejections = sanitize(Product, raw)
    assert (data, rejections) == (expected, [])


def test_a_validators_refusal_costs_the_smallest_part():
    offers = [{"seller": "?"}, {"seller": "Ann"}, {"seller": "Bo", "low": 9, "high": 1}]
    data, rejections = sanitize(Product, {"sku": "k1", "barcode": "1-2", "offers": offers})
    assert (data.barcode, [offer.seller for offer in data.offers]) == ("none", ["Ann"])
    assert [(rejection.path, rejection.reason) for rejection in rejections] == [
        ("offers[0]", "the required field `seller`: nobody"),
        ("offers[2]", "low is above high"),
        ("barcode", "is not a code"),
    ]


@pytest.mark.parametrize(
    ("sku", "message"), [("k-1", "`sku`: is not a code"), ("crash", "KeyError")]
)
def test_a_validator_that_refuses_the_root_fails_the_extraction(sku, message):
    with pytest.raises(ExtractionError, match=message):
        sanitize(Product, {"sku": sku})


def test_stored_values_are_what_the_validators_return_without_defaults():
    offers = [{"seller": "?"}, {"seller": "Ann", "low": "1.015"}]
    values = {"sku": "k1", "condition": "used", "site": "https://a.example/", "offers": offers}
    record = Record("https://shop.example/k", dict(values))
    [finished] = finish_records(schema_of(Product), [record]).records
    assert finished.values == values | {"sku": "K1", "offers": offers[1:]}
    assert record.values == values


class Bid(BaseModel):
    amount: Decimal = Field(json_schema_extra={"type": "price"})

    @model_validator(mode="after")
    def serious(self):
        if self.amount < 1:
            raise ValueError("is too low")
        return self


class Lot(BaseModel):
    site: HttpUrl
    note: str | None
    bids: list[Bid] = []

    @field_validator("site", mode="before")
    @classmethod
    def with_scheme(cls, site):
        return site.replace("ftp:", "https:")

    @field_validator("note")
    @classmethod
    def polite(cls, note):
        if note == "junk":
            raise ValueError("is rude")
        return note


def test_a_refused_part_is_not_extracted_and_costs_no_other():
    bids = [{"amount": f"{n}.00", "amount_currency": sign} for n, sign in enumerate(["EUR", "USD"])]
    values = {"site": "ftp://a.example/", "note": "junk", "bids": bids}
    [finished] = finish_records(schema_of(Lot), [Record("https://a.example/", values)]).records
    assert finished.values == {"site": "https://a.example/", "bids": bids[1:]}
