"""What the tests publish on each blog. The authors are desks of an imaginary paper."""

from typing import NamedTuple

BLOG_NAME = "The Leaf"


class Post(NamedTuple):
    slug: str
    title: str
    author: str
    category: str
    time: str  # UTC

    @property
    def paragraphs(self):
        """With a date and a credit that are not the post's own."""
        return [
            f"This is our report on {self.slug.replace('-', ' ')}. We tasted forty teas over three "
            "weeks, brewed each of them twice, and wrote down what we found in the cup.",
            "The last auction closed on 3 March 2019, and the lots were graded by Harbour Brokers. "
            "Since then the growers have planted new bushes higher up, where the nights are cold.",
            "Water matters as much as the leaf does. Soft water gives a bright and brisk cup, "
            "while hard water gives a darker one with a film on top, which lemon takes away.",
        ]


POSTS = [
    Post("first-flush", "The first flush is late", "Garden Desk", "Harvest", "2025-01-06 09:30:00"),
    Post("soft-water", "Why soft water wins", "Test Kitchen", "Brewing", "2025-02-03 14:05:00"),
    Post("oolong", "Oolong: a short guide", "Test Kitchen", "Brewing", "2025-03-04 08:00:00"),
    Post("prices", "Prices rise 12% at auction", "Market Desk", "Trade", "2025-04-22 17:45:00"),
    Post("gruener-tee", "Grüner Tee für alle", "Garden Desk", "Harvest", "2025-05-12 06:15:00"),
    Post("pots", "Clay, glass & iron pots", "Test Kitchen", "Brewing", "2025-06-30 23:50:00"),
    Post("monsoon", "After the monsoon", "Garden Desk", "Harvest", "2025-08-09 11:20:00"),
    Post("shipping", "What does shipping cost?", "Market Desk", "Trade", "2025-09-01 10:00:00"),
    Post("matcha", "Matcha", "Market Desk", "Trade", "2025-10-10 10:10:00"),
]
LATER_POST = Post("frost", "Frost in the hills", "Garden Desk", "Harvest", "2025-12-02 07:40:00")
