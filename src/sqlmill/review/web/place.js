// The reader's place. The page is drawn after it loads, too late for the browser to find an anchor or restore a position.

const SAVE_DELAY = 150; // browsers limit how often a page may write to its history

const anchored = (hash) => hash.length > 1 && document.getElementById(decodeURIComponent(hash.slice(1)));

function openCard(card) {
  if (!card?.matches?.("details") || card.open) return false;
  card.open = true;
  card.dispatchEvent(new Event("toggle")); // the browser's own comes later, and the card must have its height now
  return true;
}

function savePlace() {
  const parts = [...document.querySelectorAll("main [id]")];
  const top = parts.findLast((part) => part.offsetParent && part.getBoundingClientRect().top <= 0);
  history.replaceState(
    {
      open: parts.filter((part) => part.open).map((part) => part.id),
      rows: [...document.querySelectorAll("main .table")].map((each) => each.querySelector("tbody").rows.length),
      at: top?.id,
      offset: top ? -top.getBoundingClientRect().top : scrollY,
    },
    "",
  );
}

function goToPlace() {
  const saved = history.state;
  if (!saved) {
    const target = anchored(location.hash);
    openCard(target);
    target?.scrollIntoView?.();
    target?.querySelector?.("summary")?.focus({ preventScroll: true });
    return;
  }
  for (const id of saved.open) openCard(document.getElementById(id));
  document.querySelectorAll("main .table").forEach((each, i) => {
    const more = each.querySelector(":scope > .more");
    while (!more.hidden && each.querySelector("tbody").rows.length < saved.rows[i]) more.click();
  });
  const top = saved.at && document.getElementById(saved.at);
  scrollTo(0, saved.offset + (top ? scrollY + top.getBoundingClientRect().top : 0));
}

/** Call it once the page is drawn. */
function keepPlace() {
  let timer;
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(savePlace, SAVE_DELAY);
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    savePlace();
    const hash = link.getAttribute("href");
    history[hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
    goToPlace();
  });
  addEventListener("popstate", () => {
    clearTimeout(timer);
    goToPlace();
  });
  goToPlace();
}
