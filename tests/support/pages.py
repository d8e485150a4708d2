"""These helpers open a report in Chromium, and measure what a reader sees."""

from contextlib import contextmanager

import subwordlab

# A canvas blends the translucent backgrounds, and then the text's colour, as the page does.
_CONTRAST = """elements => Math.min(...elements.slice(0, 200).map(element => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const paint = colour => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(v => (v / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const layers = [], style = getComputedStyle(element);
  for (let box = element; box; box = box.parentElement)
    layers.unshift(getComputedStyle(box).backgroundColor);
  const background = ["white", ...layers].map(paint).at(-1);
  const fill = element instanceof SVGElement && style.fill !== "currentcolor";
  const text = paint(fill ? style.fill : style.color);
  return Math.max(text / background, background / text);
}))"""


@contextmanager
def open_report(browser, result, folder):
    """Write a report and yield it as a phone shows it. `events` lists its requests and errors."""
    subwordlab.write_report(result, path := folder / "report.html")
    with browser.new_context(viewport={"width": 390, "height": 844}, offline=True) as context:
        page = context.new_page()
        page.events = []
        for kind in ("request", "dialog", "pageerror", "console"):
            page.on(kind, lambda event, kind=kind: page.events.append(kind))
        page.goto(path.as_uri())
        yield page


def contrast(locator):
    """Return the lowest contrast ratio between the elements' text and what is behind it."""
    assert locator.count()
    return locator.evaluate_all(_CONTRAST)
