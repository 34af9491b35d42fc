"""No text is doubled or lost and no spinner hangs, whatever happens to the connection."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.scene import COMPLETED, step
from tests.support.service import text
from tests.support.waiting import until

RESUMING = "Verbinding onderbroken – antwoord wordt hervat"  # noqa: RUF001
both_kinds = pytest.mark.parametrize("kind", ["message", "conversation"])
both_transports = pytest.mark.parametrize("transport", ["sse", "websocket"])


@both_kinds
@both_transports
def test_a_dropped_connection_resumes_without_doubled_text(scene, kind, transport):
    scene.start(text("Een "))
    scene.watch(kind, transport=transport)
    scene.send(text("twee "))
    expect(scene.text).to_have_text("Een twee")

    scene.proxy.cut()
    scene.send(text("drie "))
    expect(scene.part("notice")).to_have_text(RESUMING)
    expect(scene.bubble).to_have_attribute("aria-busy", "true")
    scene.proxy.down = False
    expect(scene.text).to_have_text("Een twee drie")
    expect(scene.part("notice")).to_have_count(0)

    scene.send(text("vier"), COMPLETED)
    scene.expect_state("completed")
    expect(scene.text).to_have_text("Een twee drie vier")
    assert bool(scene.proxy.asked("/v1/ws")) == (transport == "websocket")
    assert bool(scene.proxy.asked("?cursor=2-")) == ((kind, transport) == ("message", "sse"))


@both_kinds
def test_an_event_that_comes_twice_shows_once_and_is_reported(scene, kind):
    def duplicates():
        return scene.service.metric("stepwire_viewer_events_total", type="duplicate")

    before = duplicates()
    scene.start()
    scene.watch(kind, report=True)
    scene.proxy.repeat = {2}
    scene.send(text("a"), text("b"), text("c"), COMPLETED)
    scene.expect_state("completed")
    expect(scene.text).to_have_text("abc")
    assert until(lambda: duplicates() - before) == 1


@both_kinds
def test_a_skipped_number_leads_to_a_snapshot(scene, kind):
    scene.start()
    scene.watch(kind)
    scene.proxy.skip = {2}
    scene.send(text("a"), text("b"), text("c"))
    expect(scene.text).to_have_text("abc")
    assert any(again.endswith("/stream") for again in scene.proxy.asked("/stream")[1:])


@both_transports
def test_a_connection_that_went_silent_is_noticed_by_its_missing_pings(scene, transport):
    scene.start(text("Een "))
    scene.watch(transport=transport, pingInterval=2)
    scene.proxy.stall()
    scene.send(text("twee"), COMPLETED)
    scene.expect_state("completed")
    expect(scene.text).to_have_text("Een twee")


def test_a_change_of_network_reconnects_without_waiting_for_pings(scene):
    scene.start(text("Een "))
    scene.watch(transport="websocket", pingInterval=3600)
    scene.proxy.stall()
    scene.page.context.set_offline(True)
    scene.page.wait_for_function("!navigator.onLine")
    scene.send(text("twee"), COMPLETED)
    scene.page.context.set_offline(False)
    scene.expect_state("completed")
    expect(scene.text).to_have_text("Een twee")


def test_a_frozen_tab_ends_in_the_right_completion(scene):
    scene.start(text("Een "))
    scene.watch()
    devtools = scene.page.context.new_cdp_session(scene.page)
    devtools.send("Page.setWebLifecycleState", {"state": "frozen"})
    scene.proxy.drop()
    scene.send(text("twee"), {"type": "completed", "text": "Een, twee."})
    devtools.send("Page.setWebLifecycleState", {"state": "active"})
    scene.expect_state("completed")
    expect(scene.text).to_have_text("Een, twee.")


def test_a_background_tab_frees_its_stream_and_does_not_reconnect_after_the_end(scene):
    connection = "document.querySelector('stepwire-message').feed.state.connection"
    scene.start(text("Een "))
    scene.watch()
    scene.set_visibility("hidden")
    until(lambda: scene.proxy.asked("/v1/ws") and len(scene.proxy.streams) == 1)
    scene.send(text("twee"), COMPLETED)
    scene.page.wait_for_function(f"{connection} === 'closed'")
    asked = list(scene.proxy.requests)
    scene.set_visibility("visible")
    scene.expect_state("completed")
    expect(scene.text).to_have_text("Een twee")
    until(lambda: not scene.proxy.streams)
    assert (scene.page.evaluate(connection), scene.proxy.requests) == ("closed", asked)


def test_a_timeout_after_partial_text_is_marked_incomplete(scene):
    scene.start(step("llm_call", "running"), text("Het begin van"), idle_timeout=2)
    scene.watch()
    scene.expect_state("failed")
    expect(scene.text).to_have_text("Het begin van")
    expect(scene.part("notice")).to_have_text(
        "Onvolledig De assistent reageert niet meer. Probeer het opnieuw."
    )
    expect(scene.bubble).to_have_attribute("aria-busy", "false")
    assert scene.animations() == 0


def test_a_reload_in_the_second_turn_gives_two_bubbles_with_their_own_text(scene):
    scene.start(text("Eerste antwoord."), COMPLETED, input="Eerste vraag")
    scene.start(text("Tweede "), input="Tweede vraag")
    scene.watch("conversation")
    scene.page.reload()
    expect(scene.text).to_have_text(["Eerste antwoord.", "Tweede"])
    scene.proxy.drop()
    scene.send(text("antwoord."), COMPLETED)
    scene.expect_state("completed")
    expect(scene.text).to_have_text(["Eerste antwoord.", "Tweede antwoord."])
    expect(scene.part("input")).to_have_text(["Jij: Eerste vraag", "Jij: Tweede vraag"])


def test_a_message_that_ends_behind_twenty_newer_ones_still_stops_spinning(scene):
    scene.start(text("Oud"))
    scene.watch("conversation")
    scene.proxy.cut()
    scene.send(COMPLETED)
    for _ in range(20):
        scene.start(COMPLETED)
    scene.proxy.down = False
    expect(scene.page.locator("[data-state=completed]")).to_have_count(21)


def test_stop_keeps_trying_while_the_network_is_down(scene):
    scene.start(text("Een"))
    scene.watch()
    scene.proxy.cut()
    scene.button("Stop het antwoord").click()
    expect(scene.part("stop")).to_have_text("Stoppen…")
    until(lambda: len(scene.proxy.asked("/cancel")) >= 2)
    scene.page.wait_for_function("text => heard.some(h => h.text === text)", arg=RESUMING)
    scene.proxy.down = False
    scene.expect_state("cancelled")
    expect(scene.text).to_have_text("Een")


def expired_token(scene):
    token = scene.service.token(scene.conversation, scene.user, ttl=1)
    wait_for_expiry(scene, token)
    return token


def wait_for_expiry(scene, token):
    viewer = scene.service.as_caller(token)
    until(lambda: "token_expired" in viewer.http.get(f"/v1/messages/{scene.id}").text)


@both_transports
def test_a_token_that_expires_during_sleep_is_replaced(scene, transport):
    scene.start(text("Een "))
    tokens = []

    def mint():
        tokens.append(scene.service.token(scene.conversation, scene.user, ttl=2))
        return tokens[-1]

    scene.page.expose_function("mint", mint)
    scene.show(
        f'<stepwire-message message-id="{scene.id}"></stepwire-message>',
        f"stepwire.configure({{ transport: '{transport}', token: () => mint() }})",
    )
    expect(scene.text).to_have_text("Een")
    scene.proxy.cut()
    scene.send(text("twee "))
    asleep_with = tokens[-1]
    wait_for_expiry(scene, asleep_with)
    scene.proxy.down = False
    expect(scene.text).to_have_text("Een twee")
    scene.send(text("drie"), COMPLETED)
    expect(scene.text).to_have_text("Een twee drie")
    assert tokens[-1] != asleep_with


@both_transports
def test_a_fixed_token_that_expires_stops_the_spinner_until_a_new_one_is_set(scene, transport):
    def set_token(token):
        scene.page.locator("stepwire-message").evaluate("(e, t) => { e.token = t }", token)

    scene.start(step("zoeken", "running"), text("Een "))
    scene.watch(transport=transport)
    set_token(expired_token(scene))
    expect(scene.part("notice")).to_contain_text("Onvolledig Dit is hier niet meer te volgen")
    expect(scene.text).to_have_text("Een")
    assert scene.animations() == 0
    assert len(scene.events("error")) == 1

    scene.send(text("twee"), COMPLETED)
    set_token(scene.token)
    expect(scene.text).to_have_text("Een twee")
    expect(scene.part("notice")).to_have_count(0)


def test_a_message_that_does_not_exist_says_so(scene):
    scene.show(f'<stepwire-message message-id="msg_0" token="{scene.token}"></stepwire-message>')
    expect(scene.part("notice")).to_have_text("Dit kon niet worden geladen. Herlaad de pagina.")
    assert len(scene.proxy.requests) == 2  # The bundle, and one try.


@pytest.mark.parametrize("websockets", [True, False])
def test_a_page_of_many_messages_leaves_a_connection_for_stop(scene, websockets):
    scene.proxy.websockets = websockets
    ids = [scene.start(text("a")) for _ in range(12)]
    tags = [f'<stepwire-message message-id="{each}"></stepwire-message>' for each in ids]
    scene.show("".join(tags), f"stepwire.configure({{ token: {json.dumps(scene.token)} }})")
    expect(scene.text).to_have_text(["a"] * 12)
    for each in ids:
        scene.service.publish(each, text("b"))
    expect(scene.text).to_have_text(["ab"] * 12)
    if websockets:
        until(lambda: len(scene.proxy.streams) == 3)  # Two streams and one WebSocket.
    scene.part("stop").last.click()
    scene.expect_state("cancelled")


def test_a_plain_eventsource_resumes_and_stops(scene):
    scene.start(text("a"))
    scene.show(
        "",
        f"""window.seen = [];
        window.source = new EventSource("/v1/messages/{scene.id}/stream?token={scene.token}");
        source.onmessage = ({{ data }}) => seen.push(JSON.parse(data).seq);""",
    )
    scene.page.wait_for_function("window.seen?.length")
    scene.proxy.drop()
    scene.send(text("b"), COMPLETED)
    scene.page.wait_for_function("source.readyState === EventSource.CLOSED")
    assert scene.page.evaluate("seen") == [1, 2, 3]
