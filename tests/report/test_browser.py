import shutil

import pytest

from featstore.report import write_report


@pytest.fixture(scope="module")
def opened(store, tmp_path_factory):
    """The page, and what it logged and fetched."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    api = pytest.importorskip("playwright.sync_api")
    address = write_report(store, "cells_evaluation", tmp_path_factory.mktemp("page") / "cells.html").as_uri()
    with api.sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("console", lambda event: events.append(event))
        page.on("pageerror", lambda event: events.append(event))
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.goto(address)
        yield page, events


def column(page, title):
    at = page.locator("#feature-table th").all_inner_texts().index(title)
    return page.locator(f"#feature-table td:nth-child({at + 1})").all_inner_texts()


def test_columns_sort_as_numbers_or_as_text(opened):
    page, _ = opened
    title = "Mean in <b>x</b>"
    means = [float(text) for text in column(page, title)]
    assert max(means) > 10 > min(means)
    for descending in (False, True):
        page.get_by_role("button", name=title).click()
        assert [float(text) for text in column(page, title)] == sorted(means, reverse=descending)
    page.locator("#feature-table").get_by_role("button", name="Feature").click()
    plain = [name for name in column(page, "Feature") if name.startswith("g")]
    assert len(plain) == 3 and plain == sorted(plain)


def test_labels_appear_as_typed(opened, odd):
    page, _ = opened
    assert set(column(page, "Higher in")) == set(odd)
    assert {"</script><i>", "$\\frac$", '"><img src=x>'} < set(column(page, "Feature"))
    for title in (
        "Class sizes",
        "Clustered heat map",
        "Principal components",
        "ROC curve",
        "Confusion matrix",
    ):
        assert set(odd) < set(page.get_by_role("img", name=title).locator("text").all_text_contents())
    assert page.locator("img, i, td b").count() == 0


def test_no_text_is_clipped_and_nothing_is_logged_or_fetched(opened):
    page, events = opened
    clipped = page.evaluate(
        """[...document.querySelectorAll("svg text")].filter((text) => {
            const own = text.getBoundingClientRect(), frame = text.closest("svg").getBoundingClientRect();
            return own.left < frame.left - 1 || own.right > frame.right + 1 || own.bottom > frame.bottom + 1;
        }).map((text) => text.textContent)"""
    )
    assert clipped == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == []
