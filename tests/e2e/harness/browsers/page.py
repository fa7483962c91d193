"""What a test does with a page, in any browser."""

import json

from ..wait import wait_for

START_PATIENCE = 120


class Page:
    """A browser adds open(url), evaluate(expression), click_at(x, y) and screenshot(path)."""

    def on(self, selector, expression):
        """The value of EXPRESSION, where `e` is the first visible match; None if there is none."""
        return self.evaluate(f"((e) => e ? {expression} : null)({self._visible(selector)}[0])")

    def texts(self, selector):
        """The text of each visible element that matches."""
        return self.evaluate(f"{self._visible(selector)}.map((e) => e.innerText)")

    def wait_text(self, selector, text):
        wait_for(lambda: any(text in each for each in self.texts(selector)),
                 f"{text!r} in {selector}")

    def wait_count(self, selector, count):
        wait_for(lambda: len(self.texts(selector)) == count, f"{count} of {selector}")

    def box(self, selector):
        return self.on(selector, "e.getBoundingClientRect().toJSON()")

    def is_in_view(self, selector):
        """Whether all of it is on the screen, with nothing over its middle."""
        return self.on(selector, """((box) => box.top >= 0 && box.bottom <= innerHeight &&
            box.left >= 0 && box.right <= innerWidth && e.contains(document.elementFromPoint(
                box.x + box.width / 2, box.y + box.height / 2)))(e.getBoundingClientRect())""")

    def wait_ready(self, selector):
        wait_for(lambda: self.on(selector, "e.ariaDisabled !== 'true'"), selector)

    def click(self, selector):
        """Clicks with the mouse, once the element is there and enabled. Returns the spot."""
        self.wait_ready(selector)
        if not self.is_in_view(selector):
            self.on(selector, "e.scrollIntoView({block: 'center'})")
        box = self.box(selector)
        spot = round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)
        self.click_at(*spot)
        return spot

    def fill(self, selector, value):
        self.wait_ready(selector)
        self.on(selector, f"(e.value = {json.dumps(value)}, e.dispatchEvent(new Event('input')))")

    @staticmethod
    def _visible(selector):
        return (f"[...document.querySelectorAll({json.dumps(selector)})]"
                ".filter((e) => e.checkVisibility({visibilityProperty: true}))")
