"""WordPress and Pelican, while posts come and go and the theme changes."""

import pytest

from extraction_pipeline_tests.platforms.pelican import pelican
from extraction_pipeline_tests.platforms.posts import LATER_POST, POSTS
from extraction_pipeline_tests.platforms.watching import Watcher
from extraction_pipeline_tests.platforms.wordpress import wordpress

pytestmark = pytest.mark.platforms


@pytest.fixture(scope="module", params=[wordpress, pelican])
def watcher(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("blog")) as blog:
        first, second, *further = blog.themes
        blog.use_theme(first)
        watcher = Watcher(tmp_path_factory.mktemp("data"), blog)
        declare_sources(watcher, blog)
        watcher.visit("the first visit", events=len(POSTS))
        watcher.visit("nothing changes", events=0)

        blog.publish(LATER_POST)
        blog.retitle("soft-water", "Why soft water still wins")
        blog.remove("monsoon")
        watcher.visit("a post is added, one retitled and one deleted", events=3)

        blog.use_theme(second)
        watcher.visit(f"the theme becomes {second}", events=0)

        for theme in further:
            blog.use_theme(theme)
        blog.retitle("matcha", "Matcha, whisked")
        blog.remove("first-flush")
        watcher.visit(f"posts change under {blog.themes[-1]}", events=2)
    return watcher


def declare_sources(watcher, blog):
    posts = [{"url": url, **row} for url, row in blog.table().items()]
    newest = sorted(posts, key=lambda post: post["published"])[-2:]
    home = f"{blog.address}/"
    watcher.declare(
        "listing",
        ["title"],
        urls=[home],
        records="many",
        fields={"title": "text", "url": "url"},
        examples=[
            {"url": home, "values": {"title": post["title"], "url": post["url"]}} for post in newest
        ],
        paginate="auto",
    )
    columns = ["title", "authors", "published", "section"]
    watcher.declare("articles", columns, **blog.all_posts, preset="article")
    watcher.add("whole_site", columns, home, "--whole-site")
    watcher.declare(
        "taught",
        ["title", "authors", "published"],
        **blog.all_posts,
        fields={"title": "text", "authors": {"many": True}, "published": "datetime"},
        examples=[
            {
                "url": post["url"],
                "values": {
                    "title": post["title"],
                    "authors": post["authors"],
                    "published": f"{post['published'].isoformat()}Z",
                },
            }
            for post in newest
        ],
    )


@pytest.mark.parametrize("source", ["articles", "listing", "taught", "whole_site"])
def test_the_table_and_the_log_follow_the_blogs_posts(watcher, source):
    watcher.check(source)
