// Keeps the part of a page that has `data-live` up to date, and the preview beside a form.
// Only what differs is touched, so a click, a selection and the reader's place all survive.

const INTERVAL_MS = 1500;
const PATIENCE_MS = 10_000;
const TYPING_MS = 250;

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function isSameThing(shown, fresh) {
  const id = (/** @type {Node} */ node) => (node instanceof Element ? node.getAttribute("id") : null);
  return shown.nodeName === fresh.nodeName && id(shown) === id(fresh);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);

  const unused = [...shown.childNodes];
  const children = [...fresh.childNodes].map((wanted) => {
    const index = unused.findIndex((child) => isSameThing(child, wanted));
    const [kept] = index < 0 ? [] : unused.splice(index, 1);
    if (kept) update(kept, wanted);
    return kept ?? wanted;
  });
  for (const child of unused) child.remove();
  children.forEach((child, place) => {
    if (shown.childNodes[place] !== child) shown.insertBefore(child, shown.childNodes[place] ?? null);
  });
}

/** @param {string} url */
async function load(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.querySelector(".notice")?.textContent ?? response.statusText);
  return { page, url: response.url };
}

/** @param {string} text */
function tell(text) {
  document.getElementById("stale")?.replaceChildren(text);
}

/** @param {HTMLFormElement} form */
function followTyping(form) {
  let latest = 0;
  form.addEventListener("input", async () => {
    const turn = ++latest;
    // What the button would do is no longer what the form says.
    document.getElementById("apply")?.setAttribute("disabled", "");
    await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    if (turn !== latest) return;
    const query = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    const loaded = await load(`${location.pathname}?${query}`).catch((error) => tell(error.message));
    const [shown, fresh] = [document, loaded?.page].map((page) => page?.getElementById("preview"));
    if (turn !== latest || !loaded || !shown || !fresh) return;
    update(shown, fresh);
    history.replaceState(null, "", loaded.url);
    tell("");
  });
}

const form = document.querySelector("form#fields");
if (form instanceof HTMLFormElement) followTyping(form);

const main = document.querySelector("main");
while (main?.querySelector("[data-live]")) {
  await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
  if (document.hidden) continue;
  try {
    const fresh = (await load(location.href)).page.querySelector("main");
    if (fresh) update(main, fresh);
    tell("");
  } catch (error) {
    if (!document.getElementById("error")) tell(`Not up to date: ${error instanceof Error ? error.message : error}`);
  }
}
