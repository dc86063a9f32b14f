// Every page works without this script. It adds local times, live refresh and login by link.

const MAX_LOG_LENGTH = 300_000; // characters
const FETCH_TIMEOUT_MS = 10_000;
const RETRY_SECONDS = 3;

const byId = (id) => document.getElementById(id);
const parse = (text) => new DOMParser().parseFromString(text, "text/html");

const CLOCK = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const thisYear = new Intl.DateTimeFormat("en", CLOCK);
const otherYear = new Intl.DateTimeFormat("en", { ...CLOCK, year: "numeric" });
const withZone = new Intl.DateTimeFormat("en", { ...CLOCK, weekday: "short", timeZoneName: "short" });

function localize(root) {
  const year = new Date().getFullYear();
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (time.dataset.offset) {
      // It follows the same time in a schedule's zone, which may be the reader's too.
      if (Number(time.dataset.offset) !== -date.getTimezoneOffset()) time.textContent = `(${withZone.format(date)})`;
      continue;
    }
    if ("day" in time.dataset) {
      time.textContent = date.toLocaleDateString("en", { month: "short", day: "numeric", year: date.getFullYear() === year ? undefined : "numeric" });
      continue;
    }
    const words = (date.getFullYear() === year ? thisYear : otherYear).format(date);
    time[time.title ? "title" : "textContent"] = words;
  }
  return root;
}

// Updates only the nodes that differ, so that focus, scroll and typed text stay with their elements.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (isKept(old) || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

const isKept = (node) => node.hasAttribute?.("data-keep");
const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;

function morphChildren(old, fresh) {
  const unmatched = new Map();
  for (const node of old.childNodes) {
    if (!unmatched.has(keyOf(node))) unmatched.set(keyOf(node), []);
    unmatched.get(keyOf(node)).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(keyOf(node))?.shift(), node]);
  for (const node of [...unmatched.values()].flat()) node.remove();
  let place = old.firstChild;
  for (const [match, node] of pairs) {
    // Remove text that is in the way rather than move an element, which would reset its scroll.
    while (match instanceof Element && place instanceof Text) {
      const text = place;
      place = place.nextSibling;
      text.remove();
    }
    if (match && match === place) place = place.nextSibling;
    else old.insertBefore(match ?? node, place);
    if (match) morph(match, node);
  }
}

function extendLog(log, fresh) {
  if (fresh.dataset.end === log.dataset.end) return;
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  if (fresh.dataset.start !== log.dataset.end) {
    const text = "\n… the log grew too fast to show here; the download has all of it …\n";
    log.append(Object.assign(document.createElement("span"), { className: "warning", textContent: text }));
  }
  log.append(...fresh.children);
  log.dataset.end = fresh.dataset.end;
  for (let excess = log.textContent.length - MAX_LOG_LENGTH; excess > 0; log.firstChild.remove()) {
    excess -= log.firstChild.textContent.length;
  }
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

function show(fresh) {
  const [focused, log, moreLog] = [document.activeElement, byId("log"), fresh.getElementById("log")];
  if (log && moreLog) extendLog(log, moreLog);
  for (const id of ["top", "main"]) morph(byId(id), localize(fresh.getElementById(id)));
  if (!log) showEndOfLog();
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
  document.title = fresh.title;
  document.body.dataset.refresh = fresh.body.dataset.refresh;
}

function showEndOfLog() {
  byId("log")?.scrollTo(0, byId("log").scrollHeight);
}

let refreshedAt = new Date();

// Returns why the page could not be refreshed, or an empty string if it was.
async function refresh() {
  const address = new URL(location);
  if (byId("log")) address.searchParams.set("log_from", byId("log").dataset.end);
  try {
    const reply = await fetch(address, { headers: { "Crawl-Refresh": "1" }, signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
    if (reply.status === 503 && reply.headers.has("Retry-After")) return "The scheduler is busy.";
    const fresh = parse(await reply.text());
    if (fresh.getElementById("login")) return "You are logged out. Load the page again to log in.";
    if (!reply.ok) {
      const cause = fresh.querySelector("#error [role=alert]")?.textContent;
      return cause ?? `The scheduler cannot be reached (status ${reply.status}).`;
    }
    if (reply.redirected) location.assign(reply.url);
    else if (!isSelecting()) show(fresh);
    refreshedAt = new Date();
    return "";
  } catch {
    return "The scheduler cannot be reached.";
  }
}

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && !document.activeElement?.matches("input, textarea");
}

async function refreshForever() {
  let problem = "";
  while (Number(document.body.dataset.refresh)) {
    const seconds = problem ? RETRY_SECONDS : Number(document.body.dataset.refresh);
    await new Promise((wake) => setTimeout(wake, seconds * 1000));
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    problem = await refresh();
    const words = problem && `${problem} This page is from ${thisYear.format(refreshedAt)}.`;
    if (byId("connection").textContent !== words) byId("connection").textContent = words;
  }
}

function previewTiming(form) {
  byId("zones").append(...["UTC", ...Intl.supportedValuesOf("timeZone")].map((zone) => new Option(zone)));
  let timer, latest;
  async function preview() {
    const body = (latest = new URLSearchParams([...new FormData(form), ["preview", "1"]]));
    const text = await fetch(location.pathname, { method: "POST", body }).then((reply) => reply.text(), () => "");
    const fresh = parse(text).getElementById("preview");
    if (body !== latest) return;
    if (fresh) morph(byId("preview"), localize(fresh));
    else byId("preview").textContent = "The next times cannot be fetched.";
  }
  byId("timing").addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(preview, 200);
  });
}

function logInByLink() {
  const [form, secret] = [byId("login"), location.hash.slice(1)];
  if (!form || !/^(once|crawl)_\w+$/.test(secret)) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = secret;
  form.submit();
}

// A second tap on a slow connection would start a second job.
function submitOnce(event) {
  const form = event.target;
  if (form.method !== "post") return;
  if (Date.now() - (form.sentAt ?? 0) < 2000) event.preventDefault();
  else form.sentAt = Date.now();
}

localize(document);
byId("zone").textContent = `Times are in ${thisYear.resolvedOptions().timeZone}`;
byId("own-zone")?.setAttribute("value", thisYear.resolvedOptions().timeZone);
showEndOfLog();
logInByLink();
addEventListener("hashchange", logInByLink);
addEventListener("submit", submitOnce);
if (byId("schedule")) previewTiming(byId("schedule"));
refreshForever();
