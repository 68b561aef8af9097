import pytest
import yaml


@pytest.fixture
def add(project, shop):
    """Serve a page, run `add` on it, and return the keys of the source that it wrote."""

    def add_page(content, *flags, path="/"):
        shop.pages[path] = content
        usual = ["--name", "shop", "--delay", "0", "--render", "never"]
        project.said = project.cli("add", shop.url + path, *usual, *flags).stderr
        return yaml.safe_load((project.settings.sources / "shop.yaml").read_text())

    return add_page
