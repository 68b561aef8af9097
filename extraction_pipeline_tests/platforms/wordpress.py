"""WordPress on PHP's own server, with MariaDB on a socket in a temporary folder."""

import getpass
import html
import json
import os
import shutil
import tempfile
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from extraction_pipeline_tests.cluster.conftest import running
from extraction_pipeline_tests.platforms.posts import BLOG_NAME, POSTS
from extraction_pipeline_tests.platforms.software import HERE, INSTALLED, call, serving
from extraction_pipeline_tests.projects import free_port

_POSTS = """
    SELECT post_name, post_title, display_name, post_date_gmt, terms.name
    FROM wp_posts posts
    JOIN wp_users users ON users.ID = post_author
    JOIN wp_term_relationships ON object_id = posts.ID
    JOIN wp_term_taxonomy USING (term_taxonomy_id)
    JOIN wp_terms terms USING (term_id)
    WHERE post_type = 'post' AND post_status = 'publish' AND taxonomy = 'category'
"""


class WordPress:
    def __init__(self, folder, address, socket):
        self.folder, self.address = folder, address
        self.environment = os.environ | {"BLOG_ADDRESS": address, "BLOG_SOCKET": str(socket)}
        self.themes = sorted(theme.name for theme in folder.glob("wp-content/themes/twenty*"))
        assert len(self.themes) >= 3
        self.all_posts = {"sitemaps": f"{address}/wp-sitemap-posts-post-1.xml"}

    def manage(self, *calls):
        script = self.folder / "manage.php"
        return json.loads(call("php", script, input=json.dumps(calls), env=self.environment))

    def publish(self, *posts):
        self.manage(
            *(("publish", *post, "".join(f"<p>{p}</p>" for p in post.paragraphs)) for post in posts)
        )

    def retitle(self, slug, title):
        self.manage(("retitle", slug, title))

    def remove(self, slug):
        self.manage(("remove", slug))

    def use_theme(self, theme):
        assert self.manage(("switch_theme", theme), ("get_stylesheet",)) == theme

    def table(self):
        return {
            f"{self.address}/{slug}/": {
                "title": html.unescape(title),
                "authors": [author],
                "published": datetime.fromisoformat(time),
                "section": category,
            }
            for slug, title, author, time, category in self.manage(("select", _POSTS))
        }


@contextmanager
def wordpress(folder):
    shutil.copytree(INSTALLED / "wordpress", folder, symlinks=True, dirs_exist_ok=True)
    shutil.copytree(HERE / "wordpress_site", folder, dirs_exist_ok=True)
    port = free_port()
    with _mariadb() as socket:
        blog = WordPress(folder, f"http://127.0.0.1:{port}", socket)
        blog.manage(("install", BLOG_NAME))
        blog.publish(*POSTS)
        blog.manage(("comment", "oolong", "A Reader", "I first tried this on 2 May 2021."))
        server = ["php", "-d", "opcache.enable_cli=1", "-S", f"127.0.0.1:{port}", "router.php"]
        with serving(port, folder, *server, env=blog.environment):
            yield blog


@contextmanager
def _mariadb():
    # Not under pytest's folder: a socket's path has a length limit.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        options = ["--no-defaults", f"--datadir={folder}/db", f"--user={getpass.getuser()}"]
        options += ["--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0"]
        call("mariadb-install-db", *options, "--auth-root-authentication-method=normal")
        Path(folder, "db/blog").mkdir()
        server = ["/usr/sbin/mariadbd", *options, f"--socket={socket}", "--skip-networking"]
        with running([*server, "--log-error=errors"], socket.exists):
            yield socket
