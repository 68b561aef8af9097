from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple, NotRequired

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, HttpUrl, RootModel, create_model, field_validator
from typing_extensions import TypedDict

from extraction_pipeline import ExtractionError, sanitize

BAD = "n/a"
LEAVES = {int: 7, float: 2.5, date: "2026-03-01", Literal["a", "b"]: "b", bool: True}


@st.composite
def shapes(draw, depth=3):
    """An annotation, data with bad leaves, that data without them, and how many there are."""
    leaf = draw(st.sampled_from(list(LEAVES)))
    layers = draw(st.lists(st.sampled_from(["list", "map", "record", "pair"]), max_size=depth))
    layers.append(draw(st.sampled_from(["list", "map", "record"])))

    def annotation(layers):
        if not layers:
            return leaf
        inner = annotation(layers[1:])
        made = {
            "list": lambda: draw(st.sampled_from([list[inner], tuple[inner, ...]])),
            "map": lambda: dict[str, inner],
            "record": lambda: create_model("Part", a=(inner, None), b=(inner, None)),
            "pair": lambda: tuple[inner, inner],
        }[layers[0]]()
        wrap = draw(st.sampled_from([None, RootModel, "null"]))
        return made if wrap is None else made | None if wrap == "null" else RootModel[made]

    def data(layers):
        if not layers:
            return (BAD, None, 1) if draw(st.booleans()) else (LEAVES[leaf], LEAVES[leaf], 0)
        parts = {name: data(layers[1:]) for name in "ab"}
        dirty = {name: part[0] for name, part in parts.items()}
        clean = {name: part[1] for name, part in parts.items() if part[1] is not None}
        if layers[0] in ("list", "pair"):
            dirty, clean = list(dirty.values()), list(clean.values())
        return dirty, clean, sum(part[2] for part in parts.values())

    return annotation(layers), *data(layers)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(shapes())
def test_a_bad_leaf_costs_only_that_leaf(case):
    annotation, dirty, clean, faults = case
    model = RootModel[annotation]
    data, rejections = sanitize(model, dirty)
    assert data == model.model_validate(clean)
    assert [rejection.value for rejection in rejections] == [BAD] * faults


class Size(NamedTuple):
    width: int
    depth: int | None = None


class Stock(TypedDict):
    shop: str
    count: NotRequired[int]


@dataclass
class Review:
    stars: Annotated[int, Field(le=5)]
    posted: date | None = None


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[int] = []


class Catalogue(BaseModel):
    prices: dict[str, Decimal] = Field({}, alias="Prices")
    links: list[list[HttpUrl]] = []
    size: Size | None = None
    stock: list[Stock] = []
    reviews: list[Review] = []
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = []
    pairs: list[tuple[int, int]] = []
    children: list["Catalogue"] = []
    code: str = ""

    @field_validator("code")
    @classmethod
    def _upper(cls, code):
        assert code.isupper()
        return code


def test_leaves_are_parsed_and_faults_are_named_by_their_paths():
    raw = {
        "Prices": {"S": "1.299,50", "L": "auf Anfrage"},
        "links": [["/a", "n/a"]],
        "size": {"width": "30", "depth": "tief"},
        "stock": [{"shop": "Ulm", "count": "viele"}, {"count": 2}],
        "reviews": [{"stars": 4, "posted": "bald"}, {"stars": 6}],
        "pets": [{"kind": "dog", "tricks": [1, "x"]}, {"kind": "fish"}],
        "pairs": [[1, "x"], [2, 3]],
        "children": [{"children": [{"code": "low", "Prices": {"M": 2}}]}],
    }
    data, rejections = sanitize(Catalogue, raw, url="https://shop.example/", language="de")
    assert data == Catalogue(
        Prices={"S": "1299.5"},
        links=[["https://shop.example/a"]],
        size=Size(30),
        stock=[{"shop": "Ulm"}],
        reviews=[Review(4)],
        pets=[Dog(kind="dog", tricks=[1])],
        pairs=[(2, 3)],
        children=[Catalogue(children=[Catalogue(Prices={"M": 2})])],
    )
    paths = """prices.L links[0][1] size.depth stock[0].count stock[1] reviews[0].posted reviews[1]
        pets[0].tricks[1] pets[1] pairs[0] children[0].children[0].code"""
    assert [rejection.path for rejection in rejections] == paths.split()


def test_a_list_is_many_records_unless_the_class_is_a_list():
    assert len(sanitize(Catalogue, [{}, "junk", {}]).data) == 2
    assert sanitize(RootModel[list[int]], '["x", 1, 3,]').data.root == [1, 3]
    with pytest.raises(ExtractionError, match="not valid"):
        sanitize(RootModel[dict[str, int]], 5)
