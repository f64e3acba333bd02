// Two versions of some code, as highlighted lines with their numbers. The hunks are difflib's opcodes.

function codeDiff({ before, after, hunks, language }) {
  const [old, now] = [before, after].map((code) => highlightLines(code, language));
  const range = (start, end) => Array.from({ length: end - start }, (_, i) => start + i);
  const line = (kind, sign, oldAt, newAt) =>
    el(
      `div.diff-line.${kind}`,
      [oldAt, newAt].map((at) => el("span.gutter", at == null ? "" : String(at + 1))),
      el("span.sign", sign),
      el("code", newAt == null ? old[oldAt] : now[newAt]),
    );
  const linesOf = ([tag, oldStart, oldEnd, newStart, newEnd]) =>
    tag === "equal"
      ? range(newStart, newEnd).map((at) => line("kept", "", at - newStart + oldStart, at))
      : [
          range(oldStart, oldEnd).map((at) => line("gone", "−", at, null)),
          range(newStart, newEnd).map((at) => line("new", "+", null, at)),
        ];
  return el(
    "div.code-diff",
    { tabindex: 0 },
    hunks.map((hunk) => el("div.hunk", hunk.map(linesOf))),
  );
}
