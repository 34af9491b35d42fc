from playwright.sync_api import expect

from stepwire.console import links
from tests.console.turns import NEIGHBOUR, Audit, calls_of, items, model, sign_in, turn
from tests.support.service import ok, unique


def test_capture_and_retention_are_changed_and_audited(acme, page):
    neighbour = acme.as_caller(NEIGHBOUR["secret"])
    [call_id] = calls_of(neighbour, turn(neighbour, unique(), "r1", model()))
    audit = Audit(neighbour)
    sign_in(page, acme, NEIGHBOUR)
    page.get_by_label("Capture documents").uncheck()
    page.get_by_label("Days to keep turns").fill("10")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Documents cannot be kept longer")
    page.get_by_label("Days to keep documents").fill("3")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("The settings are saved.")).to_be_visible()

    changed = {"capture": False, "retention_days": 10, "trace_retention_days": 3}
    assert changed.items() <= ok(neighbour.http.get("/v1/organization")).items()
    assert audit.new() == [("organization.update", "next")]
    page.goto(acme.url + links.to("/audit", event="organization.update"))
    expect(page.locator("tbody tr")).to_contain_text(['"retention_days": 10'])
    page.goto(acme.url + links.call(call_id))
    expect(page.get_by_text("Capture is off for this organisation")).to_be_visible()


def test_a_person_is_erased_only_when_named_twice_and_nobody_else_is(acme, visit):
    gone, kept = unique("u"), unique("u")
    for user_id in (gone, kept):
        turn(acme, unique(), "r1", user_id=user_id)
    page = visit("/console/settings")
    for first, second in ((" ", " "), (gone, kept), (gone, gone)):
        assert items(acme, "/v1/turns", user_id=gone)
        page.get_by_label("The person's user id").fill(first)
        page.get_by_label("The same id again").fill(second)
        with page.expect_navigation():
            page.get_by_role("button", name="Erase for good").click()
    expect(page.get_by_text("1 turn was erased.")).to_be_visible()
    assert [len(items(acme, "/v1/turns", user_id=each)) for each in (gone, kept)] == [0, 1]
