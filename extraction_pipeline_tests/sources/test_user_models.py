from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, HttpUrl

from extraction_pipeline.errors import SourceError
from extraction_pipeline.sources import load_source, schema_of


class Size(Enum):
    SMALL = "S"
    LARGE = "L"


class Offer(BaseModel):
    amount: Decimal = Field(gt=0)
    size: Size | None = None


class Product(BaseModel):
    name: str = Field(min_length=2, description="the title")
    stock: Annotated[int, Field(ge=0)] | None
    link: HttpUrl | None = Field(None, json_schema_extra={"css": "a.more"})
    added: date | None = None
    state: Literal["new", "used"] = "new"
    offers: list[Offer] = Field(default_factory=list, max_length=3)


def test_a_class_becomes_fields_at_every_depth():
    fields = schema_of(Product).fields
    assert {name: spec.model_dump(exclude_defaults=True) for name, spec in fields.items()} == {
        "name": {"description": "the title", "required": True, "min_length": 2},
        "stock": {"type": "integer", "ge": 0},
        "link": {"type": "url", "css": "a.more"},
        "added": {"type": "date"},
        "state": {"type": "choice", "choices": ["new", "used"]},
        "offers": {
            "type": "object",
            "many": True,
            "fields": {
                "amount": {"type": "decimal", "required": True, "gt": 0},
                "size": {"type": "choice", "choices": ["S", "L"]},
            },
        },
    }


class Category(BaseModel):
    children: list["Category"]


class Loose(BaseModel):
    details: dict[str, str]


@pytest.mark.parametrize(("model", "message"), [(Category, "itself"), (Loose, "Loose.details")])
def test_a_class_without_a_fixed_shape_is_refused(model, message):
    with pytest.raises(SourceError, match=message):
        schema_of(model)


def test_a_module_beside_the_source_file_is_found(tmp_path):
    code = "from pydantic import BaseModel\nclass Book(BaseModel):\n    title: str\n"
    (tmp_path / "shelf_models.py").write_text(code)
    (tmp_path / "books.yaml").write_text("urls: a.html\nmodel: shelf_models:Book\n")
    assert list(load_source(tmp_path / "books.yaml").table.fields) == ["title"]


def test_a_module_that_crashes_breaks_only_its_source(tmp_path):
    (tmp_path / "crashing_models.py").write_text("1 / 0")
    (tmp_path / "books.yaml").write_text("urls: a.html\nmodel: crashing_models:Book\n")
    with pytest.raises(SourceError, match=r"books.yaml:2: cannot import .*ZeroDivisionError"):
        load_source(tmp_path / "books.yaml")
