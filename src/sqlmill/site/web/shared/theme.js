// Light or dark: the system's choice, until the reader makes their own.

function themeButton() {
  const root = document.documentElement;
  // Storage throws where the browser blocks it; the choice then lasts for this visit only.
  try {
    root.dataset.theme = localStorage.getItem("sqlmill-theme") ?? "";
  } catch {}

  function toggle() {
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    try {
      localStorage.setItem("sqlmill-theme", root.dataset.theme);
    } catch {}
  }
  return iconButton("theme", "Switch between light and dark", toggle);
}
