from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from stepwire.protocol import ids
from tests.console.turns import step
from tests.support.service import Service, ok, text, unique
from tests.support.waiting import until


def test_a_message_appears_by_itself_with_its_step_and_buffer_and_can_be_cancelled(acme, visit):
    page = visit("/console")
    conversation_id = unique('say "hi"\\')
    message_id = acme.create(conversation_id, user_id="ann", input="private words")
    running = step("s1", "tool", "look_up", "running")
    acme.publish(message_id, running, step("s2", "other"), text("a"), text("b"))
    row = page.get_by_role("row").filter(has_text=conversation_id)
    expect(row.locator("[data-label=Step]")).to_have_text("look_up")
    expect(row.locator("[data-label=Buffer]")).to_contain_text("40%")
    assert "private words" not in page.content()

    # The keyboard keeps its place through an update.
    row.get_by_role("button", name="Cancel").focus()
    acme.publish(message_id, text("c"))
    expect(row.locator("[data-label=Buffer]")).to_contain_text("50%")
    page.on("dialog", lambda dialog: dialog.accept())
    page.keyboard.press("Enter")
    until(lambda: page.wait_for_timeout(50) or acme.snapshot(message_id)["state"] == "cancelled")
    expect(row).to_have_count(0)


def test_an_active_message_opens_as_far_as_it_has_come(acme, visit):
    conversation_id = unique()
    message_id = acme.create(conversation_id)
    acme.publish(message_id, step("thinking", "other", status="running"), text("So far"))
    page = visit("/console")
    page.get_by_role("link", name=conversation_id).click()
    expect(page.locator(".waterfall")).to_contain_text("thinking")
    expect(page.get_by_text("So far")).to_be_visible()
    acme.post(f"/v1/messages/{message_id}/cancel")


@pytest.mark.timeout(600)
def test_one_node_shows_every_node_and_says_when_redis_is_away(tmp_path, redis_server, page):
    with ExitStack() as stack:
        here, there = (
            stack.enter_context(Service(tmp_path / name, redis_url=redis_server.url, workers=count))
            for name, count in (("here", 1), ("there", 2))
        )
        message_id = there.create("c1")
        for stream in (there.stream(message_id), there.conversation("c1"), here.stream(message_id)):
            stack.enter_context(stream)
        there.publish(message_id, *[text("a")] * 7)
        there.publish(there.create(), {"type": "completed"})

        page.goto(f"{here.url}/console")
        expect(page.get_by_text("All organisations together, from 3 processes")).to_be_visible()
        expect(page.locator("td[data-label=Viewers]")).to_have_text("3")
        headlines = page.locator(".chart figcaption")
        for headline in ("Events 8", "Viewers 3", "Outcomes 1"):
            expect(headlines.filter(has_text=headline)).to_have_text(headline)
        expect(headlines.last).to_contain_text("95% ≤")
        expect(page.locator(".tile", has_text="Redis memory")).to_contain_text("iB")

        redis_server.kill()
        expect(page.get_by_text("Redis does not answer")).to_be_visible()
        redis_server.start()
        expect(page.get_by_text("The whole installation")).to_be_visible()


def test_active_messages_are_found_behind_many_that_have_ended(tmp_path):
    """They share a shard, and the ended ones are due first, so the search takes several slices."""
    with Service(tmp_path, linger=600, idle_timeout=3000) as service:
        ending = {"conversation_id": "c1", "events": [{"type": "completed"}]}
        ok(service.post("/v1/events", [ending | {"request_id": n} for n in range(500)]))
        until(lambda: service.metric("stepwire_outbox_depth") == 0)
        active = [service.create("c1", "last"), service.create("c2")]
        html = service.http.get("/console").text
    assert html.index(active[0]) < html.index(active[1])
    assert ids.message_id("default", "c1", "499") not in html
