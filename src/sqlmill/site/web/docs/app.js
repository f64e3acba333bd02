// The frame around every page, and the choice of page for an address.

const navigation = sidebar();
const finder = searchDialog();
const main = el("main", { tabindex: -1 });
const menuButton = iconButton("menu", "Menu", () => setMenu(!document.body.classList.contains("menu-open")));

function setMenu(isOpen) {
  document.body.classList.toggle("menu-open", isOpen);
  menuButton.setAttribute("aria-expanded", isOpen);
}

function pageFor({ path: [first, second], query }) {
  if (!first || first === "overview") return overviewPage(second);
  if (first === "lineage") return lineagePage(query);
  if (first === "runs") return runsPage(query);
  if (first === "coverage") return coveragePage(query);
  if (first === "list") return listPage(second, query);
  if (first === "source_list") return listPage("source", { filter: second }); // dbt's address for a source's tables
  const node = nodesById.get(second);
  return node && !node.hidden && nodePage(node, query);
}

function missingPage() {
  const content = el(
    "article.page.missing",
    el("h1", "There is no such page"),
    el("p.subtitle", "It may have been renamed, removed or hidden since this link was made."),
    el("button.button", { type: "button", onclick: finder.open }, icon("search"), "Search the project"),
  );
  return { title: "Not found", content };
}

let latestRoute;

async function showRoute() {
  const route = (latestRoute = currentRoute());
  const page = (await pageFor(route)) || missingPage();
  if (route !== latestRoute) return; // the reader has moved on while this page was unpacked
  document.title = `${page.title} · ${project.project}`;
  setChildren(main, page.content);
  setMenu(false);
  navigation.markCurrent(address(route.path[0] ? route.path : ["overview"]), nodesById.get(route.path[1]));
  if (!finder.element.open) main.focus({ preventScroll: true });
  // Graphs take their height in the next frame, and what is below them moves.
  main.scrollTop = 0;
  requestAnimationFrame(() => setTimeout(() => restorePosition(route)));
}

function restorePosition(route) {
  if (route !== latestRoute) return;
  if (history.state?.scrollTop) main.scrollTop = history.state.scrollTop;
  else
    main
      .querySelector(".column:has([aria-expanded=true]), .panel-column[aria-pressed=true]")
      ?.scrollIntoView();
}

function onShortcut(event) {
  const isSlash = event.key === "/" && !event.target.matches("input");
  if (isSlash || (event.key === "k" && (event.ctrlKey || event.metaKey))) {
    event.preventDefault();
    finder.open();
  } else if (event.key === "Escape") setMenu(false);
}

menuButton.classList.add("menu-button");
document.body.append(
  el("button.skip.button", { type: "button", onclick: () => main.focus() }, "Skip to the page"),
  el(
    "header.top",
    menuButton,
    el(
      "a.brand",
      { href: address(["overview"]) },
      el("img", { src: document.querySelector("link[rel=icon]").href, alt: "" }),
      el("span", project.project),
    ),
    el(
      "button.search-button",
      { type: "button", "aria-label": "Search", onclick: finder.open },
      icon("search"),
      el("span", "Search"),
      el("kbd", "/"),
    ),
    themeButton(),
  ),
  navigation.element,
  el("div.scrim", { onclick: () => setMenu(false) }),
  main,
  finder.element,
);
// The browser restores only the window's scroll position on Back, and here it is `main` that scrolls.
main.addEventListener(
  "click",
  (event) => event.target.closest("a") && history.replaceState({ scrollTop: main.scrollTop }, ""),
);
addEventListener("hashchange", showRoute);
addEventListener("keydown", onShortcut);
await showRoute();
