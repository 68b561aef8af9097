"""Define the fields of each preset."""

from typing import Literal

from extraction_pipeline.sources.schema import Field

Preset = Literal["product", "job", "article", "document"]

PRESET_FIELDS: dict[str, dict[str, Field]] = {
    "product": {
        "name": Field(required=True, description="the product's name"),
        "price": Field(type="price", description="what a buyer pays today"),
        "list_price": Field(type="price", description="the higher price before a discount"),
        "sku": Field(description="the shop's own code for the product"),
        "gtin": Field(description="the barcode number: GTIN, EAN, UPC or ISBN"),
        "brand": Field(description="the brand or maker"),
        "in_stock": Field(type="boolean", description="whether it can be bought now"),
        "image": Field(type="url", description="the main picture"),
        "url": Field(type="url", description="the product's own page"),
    },
    "job": {
        "title": Field(required=True, description="the job's title"),
        "company": Field(description="the employer"),
        "location": Field(description="where the work is"),
        "remote": Field(type="boolean", description="whether the job is remote"),
        "employment_type": Field(description="such as full time or contract"),
        "salary_min": Field(type="price", description="the lowest pay offered"),
        "salary_max": Field(type="price", description="the highest pay offered"),
        "salary_period": Field(description="hour, day, week, month or year"),
        "posted": Field(type="date", description="when the job was posted"),
        "closes": Field(type="date", description="the last day to apply"),
        "url": Field(type="url", description="the job's own page"),
    },
    "article": {
        "title": Field(required=True, description="the headline"),
        "authors": Field(many=True, description="the names of the authors"),
        "published": Field(type="datetime", description="when it was first published"),
        "modified": Field(type="datetime", description="when it was last changed"),
        "publisher": Field(description="the publication"),
        "section": Field(description="the section it appeared in"),
        "description": Field(description="the standfirst"),
        "image": Field(type="url", description="the main picture"),
        "url": Field(type="url", description="the article's own page"),
    },
    "document": {
        "title": Field(description="the document's title"),
        "text": Field(required=True, description="the main content, as Markdown"),
    },
}
