import re
import time
from contextlib import ExitStack
from html import unescape

import pytest
from playwright.sync_api import expect

from stepwire.console import links
from stepwire.protocol import ids
from tests.console.pages import Page
from tests.console.turns import items, step, turn
from tests.support.servers.postgres import Postgres
from tests.support.servers.redis_groups import Cluster
from tests.support.service import Service, ok, text, unique
from tests.support.waiting import until


def test_a_message_appears_by_itself_with_its_step_and_buffer_and_can_be_cancelled(acme, visit):
    conversation_id = unique('Say "hi"\\')
    page = visit(links.to(q=conversation_id.lower()))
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
    page = visit(links.to(q=conversation_id))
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
        for headline in ("Events 8", "Viewers 3", "Outcomes 1, 0 failed"):
            expect(headlines.filter(has_text=headline)).to_have_text(headline)
        expect(headlines.last).to_contain_text("95% ≤")
        expect(page.locator(".tile", has_text="Redis memory")).to_contain_text("iB")

        expect(page.get_by_text("No page has reported")).to_be_visible()
        reports = [{"type": name} for name in ("reconnect", "reconnect", "hole")]
        for node, waited in ((here, 500), (there, 2500)):
            first_text = {"type": "first_text", "ms": waited}
            node.post("/v1/viewer-reports", {"reports": [*reports, first_text]})
        expect(page.locator("#viewer-side dd:not(.note)")).to_have_text(["1.5 s", "4", "0", "2"])

        # Selected text keeps its part as it is, but holds back no warning.
        page.get_by_role("heading", name="The whole installation").select_text()
        expect(page.get_by_text("These figures are old: updates wait")).to_be_visible()
        redis_server.kill()
        expect(page.get_by_text("Redis does not answer")).to_be_visible()
        page.evaluate("getSelection().empty()")
        expect(page.get_by_text("The whole installation")).to_be_hidden()
        redis_server.start()
        expect(page.get_by_text("The whole installation")).to_be_visible()


def test_active_messages_are_found_behind_many_that_have_ended(tmp_path):
    """They share a shard, and the ended ones are due first, so the search takes several slices."""
    with Service(tmp_path, linger=600, idle_timeout=3000) as service:
        ending = {"conversation_id": "c1", "events": [{"type": "completed"}]}
        ok(service.post("/v1/events", [ending | {"request_id": n} for n in range(500)]))
        until(lambda: service.metric("stepwire_outbox_depth") == 0)
        last = service.create("c1", "last")
        # No two messages of a conversation have the same time, so its time may be ahead.
        until(lambda: time.time() * 1000 > service.snapshot(last)["created_at"] + 1)
        active = [last, service.create("c2")]
        html = service.http.get("/console").text
    assert html.index(active[0]) < html.index(active[1])
    assert ids.message_id("default", "c1", "499") not in html


def test_rows_hold_still_under_the_pointer_and_a_cancel_is_named_and_audited(acme, visit):
    person, questions = unique("u"), []
    first, second, third = (acme.create(f"{person}-{n}", user_id=person) for n in (1, 2, 3))
    page = visit(links.to(q=person))
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    page.locator(f"#cancel-{second}").hover()
    acme.publish(first, {"type": "completed"})
    acme.publish(second, step("s", "tool", "a_long_name_" * 5, "running"))
    expect(page.locator(f"#row-{first}")).to_contain_text("Gone")
    expect(page.locator(f"#row-{second}")).to_contain_text("a_long_name_")
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_text("The turn is cancelled.")).to_be_visible()
    assert [f"{person}-2" in question for question in questions] == [True]
    assert [acme.snapshot(each)["state"] for each in (second, third)] == ["cancelled", "accepted"]
    [event] = items(acme, "/v1/audit", about=f"{person}-2")
    assert (event["event"], event["reader"], event["outcome"]) == ("turn.cancel", "ops", "done")
    acme.post(f"/v1/messages/{third}/cancel")


def listed(node, **parameters):
    """The ids of the messages on every page of the list."""
    found, address = [], links.to(**parameters)
    while address:
        html = Page(node, address).html
        found += re.findall(r'id="row-(\w+)"', html)
        newer = re.search(r'rel="next" href="([^"#]+)', html)
        address = newer and f"/{unescape(newer[1])}"
    return found


def test_every_turn_can_be_reached_and_a_running_tool_outlasts_later_events(service):
    name = unique("Ü")
    envelope = {"request_id": "r", "events": [], "agent": name}
    many = [envelope | {"conversation_id": f"{name}-{n}"} for n in range(130)]
    ok(service.post("/v1/events", many))
    created = [ids.message_id("default", each["conversation_id"], "r") for each in many]
    assert sorted(listed(service, q=name)) == sorted(created)
    assert listed(service, q=f"{name}-129") == listed(service, q=created[-1]) == created[-1:]
    assert listed(service, q="conversation_id") == []

    later = [step(f"s{n}", "other") for n in range(40)]
    service.publish(created[0], step("t", "tool", "look_up", "running"), *later)
    assert "look_up" in Page(service, links.to(q=created[0])).texts("td")
    service.publish(created[0], step("t", "tool", "look_up"))
    assert "look_up (ended)" in Page(service, links.to(q=created[0])).texts("td")
    ok(service.post("/v1/events", [each | {"events": [{"type": "completed"}]} for each in many]))


def test_a_banner_names_a_full_redis_and_a_database_that_is_away(tmp_path, redis_server):
    def banners():
        return " ".join(Page(node, links.to()).texts("notice.bad"))

    with (
        Postgres() as postgres,
        Service(tmp_path, redis_url=redis_server.url, database_url=postgres.url()) as node,
    ):
        message_id = node.create()
        assert banners() == ""
        redis_server.client.config_set("maxmemory", 1)
        assert "maxmemory" in banners()
        assert listed(node) == [message_id]
        redis_server.client.config_set("maxmemory", 0)
        postgres.stop()
        assert banners().startswith("The database does not answer.")
        cancelled = Page(node, links.to(f"/messages/{message_id}/cancel"), {})
        assert "the audit lacks it" in cancelled.text()
        assert node.snapshot(message_id)["state"] == "cancelled"
        postgres.start()
        until(lambda: banners() == "")


@pytest.mark.timeout(600)
def test_live_and_erasure_on_a_cluster_with_two_nodes(tmp_path):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(tmp_path / "cluster"))
        stores = {"redis_url": cluster.url, "database_url": f"sqlite:///{tmp_path}/turns.sqlite"}
        here, there = (stack.enter_context(Service(tmp_path / n, **stores)) for n in ("a", "b"))
        names = [f"c{n}" for n in range(12)]
        of_ann = [there.create(name, "r1", user_id="ann", input="secret") for name in names]
        of_bob = [there.create(name, "r2", user_id="bob") for name in names]
        turn(there, "c0", "r3", user_id="ann")
        assert sorted(listed(here)) == sorted(of_ann + of_bob)
        until(lambda: "from 2 processes" in Page(here, links.to()).text())

        erase = links.to("/settings/erase")
        until(lambda: len(items(here, "/v1/turns", user_id="ann")) == 13)
        question = Page(here, erase, {"user_id": "ann", "again": "ann"})
        with there.stream(of_ann[0]) as viewer:
            viewer.next()
            assert "13 turns were erased" in Page(here, erase, question.hidden_fields()).text()
            assert viewer.rest()[-1]["erased"]
        assert sorted(listed(there)) == sorted(of_bob)
        assert items(there, "/v1/turns", user_id="ann") == []
        for primary in cluster.primaries:
            hashes = list(primary.client.scan_iter("*msg_*", _type="hash"))
            assert hashes and "secret" not in str([primary.client.hgetall(key) for key in hashes])

        lost = cluster.owner_of(0)
        lost.kill()
        assert "A part of the Redis Cluster does not answer" in Page(here, links.to()).text()
        left = [m for m in of_bob if cluster.owner_of(ids.shard_of(ids.scope_of(m))) is not lost]
        assert left and sorted(listed(here)) == sorted(left)
        assert there.http.delete("/v1/users/bob").status_code == 503
        assert items(here, "/v1/audit", subject="bob")[0]["outcome"] == "failed"
