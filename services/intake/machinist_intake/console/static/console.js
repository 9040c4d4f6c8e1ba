// Keeps a page current by fetching it again. Every page also works without this file.

const main = document.querySelector("main");
const connection = document.querySelector("#connection");
const activities = new Map();
let source, isFetching, isStale;

// Changes only what differs, so that focus, scrolling and open sections stay as they are.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) return void (shown.data = fresh.data);
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (shown.id === "at" && !isStale) shown.value = fresh.getAttribute("value");
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...shown.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const byId = new Map([...shown.children].map((child) => [child.id, child]));
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isAlike = !next?.id && next?.nodeName === child.nodeName;
    const match = child.id ? byId.get(child.id) : isAlike && next;
    if (!match) {
      shown.insertBefore(child, next);
      continue;
    }
    if (child.id) while (next && !next.id) next = discard(next);
    if (match === next) next = next.nextSibling;
    else shown.insertBefore(match, next);
    morph(match, child);
  }
  while (next) next = discard(next);
}

function discard(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function refresh() {
  isStale = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isStale) {
      isStale = false;
      const response = await fetch(wantedAddress ?? location.href);
      if (response.status === 401) return location.reload();
      if (!response.ok) return tell("Out of date");
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      morph(main, page.querySelector("main"));
      showActivities();
    }
  } catch {
    tell("Reconnecting");
  } finally {
    isFetching = false;
  }
}

function showActivities() {
  for (const note of main.querySelectorAll("[data-step]")) {
    note.title = note.textContent = activities.get(note.dataset.step) || note.textContent;
  }
}

function tell(state) {
  if (connection.textContent !== state) connection.textContent = connection.dataset.state = state;
}

// A hidden tab lets go of its stream: a browser allows only six connections to one server.
function listen() {
  source?.close();
  if (document.hidden) return;
  source = new EventSource(main.dataset.live);
  source.addEventListener("version", ({ data }) => {
    tell("Live");
    if (data !== main.dataset.version) refresh();
  });
  source.addEventListener("activity", ({ data }) => {
    activities.set(...JSON.parse(data));
    showActivities();
  });
  source.addEventListener("error", () => tell("Reconnecting"));
}

if (main.dataset.live) {
  listen();
  document.addEventListener("visibilitychange", listen);
  let beats = 0;
  setInterval(() => {
    if (document.hidden) return;
    const wasRefused = source.readyState === EventSource.CLOSED;
    if (wasRefused) listen();
    // Bars grow and ages change with no event to say so.
    if (wasRefused || "running" in main.dataset || ++beats % 20 === 0) refresh();
  }, 3000);
}

// The search and the slider answer as they are used, and the address follows once they settle.
let wantedAddress, settling;
main.addEventListener("input", ({ target }) => {
  if (!["q", "at"].includes(target.id)) return;
  const address = new URL(target.form.action);
  const isPresent = target.id === "at" && target.value === target.max;
  const fields = [...new FormData(target.form)].filter(([, value]) => value && !isPresent);
  address.search = new URLSearchParams(fields);
  wantedAddress = address;
  clearTimeout(settling);
  settling = setTimeout(() => history.replaceState(null, "", address), 200);
  refresh();
});

main.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const search = main.querySelector("#q");
  const titles = [...main.querySelectorAll("a.title")];
  const at = titles.indexOf(document.activeElement);
  const inSearch = { ArrowDown: titles[0] };
  const elsewhere = { "/": search, j: titles[at + 1], k: titles[at - 1] };
  const target = (event.target === search ? inSearch : elsewhere)[event.key];
  if (!target || event.isComposing) return;
  event.preventDefault();
  target.focus();
});
