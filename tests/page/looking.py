"""What a person at the browser sees."""

WIDTHS = 360, 768, 1024, 1280


def shown(page, attribute="state"):
    return page.eval_on_selector_all(".cause:visible", "(all, key) => all.map(one => one.dataset[key])", attribute)


def opened(page):
    return page.eval_on_selector_all(".cause[open]:visible", "all => all.map(one => one.id)")


def is_in_view(locator):
    """In the window, with nothing on top of its upper edge."""
    return locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            return element.contains(document.elementFromPoint(box.left + box.width / 2, box.top + 3));
        }"""
    )


def clipped(page, selector):
    """How many of these elements hide some of their content, or stick out of their cause."""
    return page.eval_on_selector_all(
        selector,
        """all => all.filter(one => {
            const box = one.getBoundingClientRect(), card = one.closest(".cause").getBoundingClientRect();
            return one.scrollWidth > one.clientWidth || box.left < card.left || box.right > card.right;
        }).length""",
    )


def red_tensors(cause):
    """The lines of text on the red tensors of a cause's first picture."""
    return cause.locator(".picture").first.evaluate(
        """picture => [...picture.querySelectorAll(".pill")]
            .filter(pill => getComputedStyle(pill).stroke === "rgb(198, 47, 62)")
            .flatMap(pill => [...picture.querySelectorAll("text")].filter(text => {
                const {x, y, height} = pill.getBBox(), own = text.getBBox();
                return own.x >= x && own.y >= y && own.y + own.height <= y + height;
            }))
            .map(text => text.textContent)"""
    )
