// Every page works without this. It adds local times, copying, Live's updates, and reading a
// conversation without loading it again, since each load is audited.

const REFRESH_MS = 2000;
const PATIENCE_MS = 10000;
const phone = matchMedia("(width <= 56rem)");
const byId = (id) => document.getElementById(id);

function showLocalTimes(root) {
  const language = document.documentElement.lang;
  const locale = navigator.languages.find((each) => each.startsWith(language)) ?? language;
  const format = { month: "short", day: "numeric", hourCycle: "h23" };
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit" };
  const recent = new Intl.DateTimeFormat(locale, { ...format, ...clock });
  const old = new Intl.DateTimeFormat(locale, { ...format, ...clock, year: "numeric" });
  for (const time of root.querySelectorAll("time:not([title])")) {
    const date = new Date(time.dateTime);
    time.title = time.textContent;
    time.textContent = (date.getFullYear() === new Date().getFullYear() ? recent : old).format(
      date,
    );
  }
}

async function fetchPage(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // The session has ended, and the page's own address leads to the sign-in and back.
  if (response.redirected) location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function copy(button) {
  if (!navigator.clipboard) {
    // Over plain HTTP a page may not write to the clipboard.
    getSelection().selectAllChildren(button.previousElementSibling);
    return;
  }
  await navigator.clipboard.writeText(button.dataset.copy);
  byId("said").textContent = button.dataset.done;
  setTimeout(() => byId("said").replaceChildren(), 1500);
}

async function refreshLive() {
  const busy = () => !getSelection().isCollapsed || document.querySelector("#live :active");
  if (byId("updating").checked && !document.hidden) {
    const fresh = (await fetchPage(location.href).catch(() => null))?.getElementById("live");
    byId("stale").hidden = Boolean(fresh);
    if (fresh && byId("updating").checked && !busy()) {
      const focused = document.activeElement.id;
      byId("live").replaceWith(fresh);
      if (focused) byId(focused)?.focus({ preventScroll: true });
    }
  }
  setTimeout(refreshLive, REFRESH_MS);
}

function showCard(id) {
  const before = document.querySelector(".card[aria-current]");
  const [card, full] = [byId(`card-${id}`), byId(`full-${id}`)];
  before?.removeAttribute("aria-current");
  card?.setAttribute("aria-current", "true");
  for (const each of document.querySelectorAll(".full")) each.hidden = each !== full;
  byId("conversation").classList.toggle("chosen", Boolean(full));
  byId("detail").scrollTop = 0;
  card?.scrollIntoView({ block: "nearest" });
  if (!phone.matches) return;
  if (full) scrollTo(0, 0);
  else before?.scrollIntoView({ block: "center" });
  (full ?? before)?.focus({ preventScroll: true });
}

async function loadEarlier(link) {
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  const page = await fetchPage(link.href).catch(() => null);
  if (!page?.getElementById("top")) return location.assign(link.href);
  const isNew = (element) => !byId(element.id);
  const groups = [...page.querySelectorAll(".group")].filter(isNew);
  const thread = byId("thread");
  const scroller = phone.matches ? document.scrollingElement : thread;
  const fromBottom = scroller.scrollHeight - scroller.scrollTop;
  // Instructions that differ from the earlier ones stay with the turns that had them.
  const [own, earlier] = [document, page].map((each) => each.querySelector("#top .card"));
  const wordsOf = (card) => card?.ownerDocument.querySelector(`#full-${card.dataset.card} .words`);
  if (own && wordsOf(own).textContent !== wordsOf(earlier)?.textContent) byId("top").after(own);
  if (groups.length) thread.querySelector(".empty")?.remove();
  byId("top").replaceWith(page.getElementById("top"), ...groups);
  byId("detail").prepend(...[...page.querySelectorAll(".full")].filter(isNew));
  byId("running").append(...page.getElementById("running").children);
  showLocalTimes(thread);
  scroller.scrollTop = scroller.scrollHeight - fromBottom;
  (groups.at(-1)?.querySelector("summary") ?? byId("earlier"))?.focus({ preventScroll: true });
}

function openConversation() {
  const chosen = document.querySelector(".card[aria-current]");
  const named = byId(`turn-${new URLSearchParams(location.search).get("turn")}`);
  history.replaceState(chosen?.dataset.card ?? "", "");
  addEventListener("popstate", ({ state }) => state !== null && showCard(state));
  if (chosen && phone.matches) return;
  if (chosen ?? named) (chosen ?? named).scrollIntoView({ block: chosen ? "center" : "nearest" });
  else if (phone.matches) scrollTo(0, document.body.scrollHeight);
  else byId("thread").scrollTop = byId("thread").scrollHeight;
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  if (!control) {
    if (getSelection().isCollapsed) event.target.closest("tr.linked")?.querySelector("a").click();
    return;
  }
  const { card, preference } = control.dataset;
  if (control.dataset.copy) {
    copy(control);
  } else if (control.id === "earlier") {
    event.preventDefault();
    loadEarlier(control);
  } else if (card === "" || byId(`full-${card}`)) {
    event.preventDefault();
    history.pushState(card, "", control.href);
    showCard(card);
  } else if (preference && byId("conversation")) {
    // The address has moved on since the link was written.
    const parameters = new URLSearchParams(location.search);
    parameters.set(...preference.split("="));
    control.search = parameters;
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

for (const form of document.querySelectorAll("form[role=search]")) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
}

showLocalTimes(document);
if (byId("live")) setTimeout(refreshLive, REFRESH_MS);
if (byId("conversation")) openConversation();
