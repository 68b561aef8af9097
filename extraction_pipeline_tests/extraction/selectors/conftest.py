import pytest

from extraction_pipeline_tests.extraction.selectors.visits import Site, taught_site, written_site


@pytest.fixture(params=["taught", "written"])
def shop(request):
    """A source of product pages, begun from an example or from selectors."""
    return taught_site() if request.param == "taught" else written_site()


@pytest.fixture(params=["taught", "written"])
def listing(request):
    """The same for a listing."""
    if request.param == "taught":
        examples = [{"name": "Steel Kettle", "price": "5"}, {"name": "Glass Teapot"}]
        fields = {"name": {"required": True}, "price": "price"}
        return Site(fields, examples, many=True, key=("name",))
    fields = {"name": {"css": "h2", "required": True}, "price": {"type": "price", "css": ".price"}}
    return Site(fields, many=True, key=("name",), css=".card")
