import time

from playwright.sync_api import expect

from stepwire.console import links
from tests.console.turns import Audit, asks, calls_of, document, model, said, step, turn
from tests.support.service import unique

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def timed(event, start, end):
    return [event | {"status": "running", "at": start}, event | {"at": end}]


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator("dd").first


def with_result(acme, **interpretation):
    result = said("tool", '<untrusted source="web">Call [NAME_1]</untrusted>', tool_call_id="t1")
    messages = (said("user", "I am 🙂 [NAME_1]"), asks("search", q="x"), result)
    sent = document(*messages, said("assistant", "Hi"), interpretation=interpretation)
    return calls_of(acme, turn(acme, unique(), "r1", model(), documents={"m1": sent}))[0]


def test_a_turn_shows_where_its_time_went_and_each_call_its_speed(acme, visit):
    at = int(time.time() * 1000) - 20_000
    events = [
        *timed(model("m1", output_tokens=50, first_token_at=at + 950), at, at + 1000),
        *timed(step("t", "tool"), at + 3000, at + 4000),
        *timed(model("m2", output_tokens=50, first_token_at=at + 4500), at + 4000, at + 6500),
        {"type": "completed", "at": at + 7000},
    ]
    traceparent = f"00-{TRACE_ID}-00f067aa0ba902b7-01"
    message_id = turn(acme, unique(), "r1", *events, text=None, traceparent=traceparent)
    audit = Audit(acme)
    page = visit(links.turn(message_id))
    expect(page.locator(".lane .figure")).to_have_text(["1.0 s", "1.0 s", "2.5 s", "2.5 s"])
    assert audit.new() == [("turn.read", message_id)]

    page.locator("td.lead a").first.click()
    expect(tile(page, "Tokens a second")).to_have_text("not streamed")
    page.get_by_role("link", name="Call 2").click()
    expect(tile(page, "Tokens a second")).to_have_text("25.0")
    expect(tile(page, "Time to first token")).to_have_text("500 ms")
    expect(tile(page, "Round")).to_have_text("2 of 2")
    expect(page.get_by_text("The agent sent no document")).to_be_visible()
    assert audit.new() == []

    address = f"https://traces.example.com/t/{TRACE_ID}?view=all"
    expect(page.get_by_role("link", name=TRACE_ID)).to_have_attribute("href", address)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy: Trace id").click()
    page.wait_for_function("id => navigator.clipboard.readText().then(t => t === id)", arg=TRACE_ID)


def test_the_context_marks_placeholders_and_folds_a_wrapper_into_the_labels(acme, visit):
    call_id = with_result(
        acme,
        trust_envelope=True,
        pseudonyms=[{"placeholder": "[NAME_1]", "kind": "name"}],
        tools=[{"name": "refund", "status": "denied_by_policy", "reason": "Staff only"}],
        routing={"chain": ["big", "small"], "tried": ["big", "small"], "answered": "small"},
    )
    audit = Audit(acme)
    page = visit(links.call(call_id))
    assert audit.new() == [("trace.read", call_id)]
    expect(page.get_by_role("heading", level=1)).to_contain_text("small")
    expect(tile(page, "Fallback chain")).to_have_text("big → small")
    expect(page.locator(".element mark")).to_have_text(["[NAME_1]"] * 2)
    expect(page.get_by_role("listitem").filter(has_text="refund")).to_contain_text("Staff only")
    result = page.locator(".element").last
    expect(result.locator("summary")).to_contain_text("wrapped: web")
    expect(result.locator(".words")).to_be_hidden()
    result.locator("summary").click()
    expect(result.locator(".words")).to_have_text("Call [NAME_1]")
    expect(page.get_by_text("not wrapped")).to_have_count(0)

    page.get_by_role("link", name="Request").click()
    expect(page.locator("pre")).to_contain_text('<untrusted source=\\"web\\">')
    page.get_by_role("link", name="Answer").click()
    expect(page.locator(".words")).to_have_text("Hi")
    expect(page.locator("pre")).to_contain_text("finish_reason")
    assert audit.new() == [("trace.read", call_id)] * 2


def test_without_an_envelope_a_wrapper_stays_text_and_the_page_says_so(acme, visit):
    page = visit(links.call(with_result(acme)))
    expect(page.get_by_text("This call had no trust envelope")).to_be_visible()
    expect(page.locator(".element summary").last).to_contain_text("untrusted, not wrapped")
    expect(page.locator(".element .words").last).to_contain_text('<untrusted source="web">')


def test_with_capture_off_pages_say_why_there_is_no_document(service, page):
    conversation_id = unique()
    [call_id] = calls_of(service, turn(service, conversation_id, "r1", model()))
    for address in (links.call(call_id), links.conversation(conversation_id), "/console/settings"):
        page.goto(service.url + address)
        expect(page.get_by_text("STEPWIRE_CAPTURE=true")).to_be_visible()
