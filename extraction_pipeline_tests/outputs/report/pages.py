"""Reading a report in the browser, and shops to report on."""

from datetime import UTC, datetime, timedelta

from extraction_pipeline_tests.outputs.alerts.watched import DEFINITION, Watched, kettle

# The lowest contrast of any text with what lies behind it, by the formula of WCAG 2.
LOWEST_CONTRAST = """() => {
    const luminance = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
        .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = node => {
        const colour = getComputedStyle(node).backgroundColor;
        return colour === 'rgba(0, 0, 0, 0)' ? behind(node.parentElement) : colour;
    };
    return Math.min(...[...document.body.querySelectorAll('*')].map(node => {
        const ratio = luminance(getComputedStyle(node).color) / luminance(behind(node));
        return Math.max(ratio, 1 / ratio);
    }));
}"""
TOO_WIDE = """[...document.querySelectorAll('body *')]
    .filter(node => node.getBoundingClientRect().right > innerWidth)
    .map(node => `${innerWidth} ${node.tagName}.${node.className}`).slice(0, 9)"""


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def assert_legible(page):
    for scheme, background in ("light", "rgb(246, 246, 243)"), ("dark", "rgb(19, 20, 22)"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == background
    for width in 320, 660, 970, 1400:
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        assert page.evaluate("document.documentElement.scrollWidth") == width, page.evaluate(
            TOO_WIDE
        )


def declare_shop(settings, name):
    return Watched(settings, name, DEFINITION.replace("colour: text", "gtin: text"))


def offer(price, gtin="9521000000117", **values):
    return kettle(price, gtin, gtin=gtin, **values)
