"""Set the limits on sizes, counts and waits. A page past one is refused; the others go on."""

from extraction_pipeline.fetching.pages import PageError

MEGABYTE = 1_000_000
MAX_PAGE_BYTES = 30 * MEGABYTE  # after decompression
MAX_SITEMAP_BYTES = 55 * MEGABYTE  # the sitemap protocol allows 50 MiB
MAX_LIST_BYTES = 200 * MEGABYTE  # of a file that lists the URLs to fetch
MAX_SITEMAPS = 10_000
MAX_REDIRECTS = 10
MAX_PAUSE_SECONDS = 120  # a longer Retry-After leaves the host's pages to a later visit
MAX_DEFERRAL_SECONDS = 24 * 3600  # a longer Retry-After is cut to this
MAX_CRAWL_DELAY_SECONDS = 300  # a host whose robots.txt asks for a longer delay is refused
MAX_HOST_FAILURES = 10  # pages in a row without an answer, before a host is given up
MAX_LOADING_SECONDS = 900  # of scrolling or clicking for more, on one page


def check_size(size: int, limit: int = MAX_PAGE_BYTES) -> None:
    """Raise PageError if a size in bytes is over the limit."""
    if size > limit:
        raise PageError("refused", f"larger than the limit of {limit // MEGABYTE} MB")


def check_redirects(count: int) -> None:
    """Raise PageError if a request has been redirected too often."""
    if count > MAX_REDIRECTS:
        raise PageError("refused", f"more than the limit of {MAX_REDIRECTS} redirects")
