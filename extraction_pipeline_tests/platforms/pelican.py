"""A blog that Pelican generates from Markdown files, on Python's own server."""

import sys
from contextlib import contextmanager
from datetime import datetime

from extraction_pipeline_tests.platforms.posts import BLOG_NAME, POSTS
from extraction_pipeline_tests.platforms.software import PYTHON, call, serving
from extraction_pipeline_tests.projects import free_port


class Pelican:
    themes = ["notmyidea", "simple"]

    def __init__(self, folder, address):
        self.folder, self.address = folder, address
        self.posts, self.theme = {}, self.themes[0]
        self.all_posts = {"sitemaps": f"{address}/sitemap.txt"}

    def publish(self, *posts):
        self.posts |= {post.slug: post for post in posts}
        self._generate()

    def retitle(self, slug, title):
        self.publish(self.posts[slug]._replace(title=title))

    def remove(self, slug):
        del self.posts[slug]
        (self.folder / f"content/{slug}.md").unlink()
        self._generate()

    def use_theme(self, theme):
        self.theme = theme
        self._generate()

    def table(self):
        return {
            f"{self.address}/{post.slug}.html": {
                "title": post.title,
                "authors": [post.author],
                "published": datetime.fromisoformat(post.time),
                "section": post.category,
            }
            for post in self.posts.values()
        }

    def _generate(self):
        for post in self.posts.values():
            names = ("Slug", "Title", "Author", "Category", "Date")
            head = "\n".join(f"{name}: {value}" for name, value in zip(names, post, strict=True))
            text = "\n\n".join([head, *post.paragraphs])
            (self.folder / f"content/{post.slug}.md").write_text(text, encoding="utf-8")
        settings = {
            "SITENAME": BLOG_NAME,
            "SITEURL": self.address,
            "THEME": self.theme,
            "TIMEZONE": "UTC",
            "DEFAULT_PAGINATION": 4,
            "DELETE_OUTPUT_DIRECTORY": True,
        }
        lines = [f"{name} = {value!r}" for name, value in settings.items()]
        (self.folder / "pelicanconf.py").write_text("\n".join(lines))
        call(PYTHON, "-B", "-m", "pelican", "content", "--fatal", "errors", cwd=self.folder)
        (self.folder / "output/sitemap.txt").write_text("\n".join(self.table()))


@contextmanager
def pelican(folder):
    (folder / "content").mkdir()
    port = free_port()
    blog = Pelican(folder, f"http://127.0.0.1:{port}")
    blog.publish(*POSTS)
    server = ["-m", "http.server", "--bind", "127.0.0.1", "--directory", "output", str(port)]
    with serving(port, folder, sys.executable, *server):
        yield blog
