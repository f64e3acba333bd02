// Colours SQL, Jinja and Python. It only splits text into spans, so the text is always kept exactly.

const wordSet = (words) => new Set(words.split(/\s+/));

const SQL_WORDS =
  wordSet(`all alter and any as asc begin between by case cast create cross current delete desc
  distinct drop else end escape except exclude exists false filter following for from full group having ilike in
  inner insert intersect interval into is join lateral left like limit matched merge natural not null nulls offset
  on or order outer over partition pivot preceding qualify range recursive right row rows select set table then
  true unbounded union unpivot update using values view when where window with within`);

const PYTHON_WORDS =
  wordSet(`and as assert break class continue def elif else except false finally for from if
  import in is lambda none not or pass raise return true try while with yield`);

// An opening mark with no end runs to the end of the text, which keeps the cost linear.
const JINJA = /\{\{[^]*?(?:\}\}|$)|\{%[^]*?(?:%\}|$)/;
const grammar = (words, kinds) => ({
  words,
  pattern: new RegExp(
    Object.entries(kinds)
      .map(([kind, { source }]) => `(?<${kind}>${source})`)
      .join("|"),
    "gu",
  ),
});
const NUMBERS_AND_WORDS = { number: /\d+(?:\.\d+)?/, word: /[\p{L}_][\p{L}\d_$]*/u };
const GRAMMARS = {
  sql: grammar(SQL_WORDS, {
    comment: /--.*|\/\*[^]*?(?:\*\/|$)|\{#[^]*?(?:#\}|$)/,
    jinja: JINJA,
    string: new RegExp(`'(?:${JINJA.source}|[^'])*'?`),
    quoted: /"[^"\n]*"|`[^`\n]*`/,
    ...NUMBERS_AND_WORDS,
  }),
  python: grammar(PYTHON_WORDS, {
    comment: /#.*/,
    string: /"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?/,
    ...NUMBERS_AND_WORDS,
  }),
};

/** The code as a list of lines, each a list of strings and spans. */
function highlightLines(code, language = "sql") {
  const { words, pattern } = GRAMMARS[language] ?? GRAMMARS.sql;
  const lines = [[]];
  let done = 0;
  function emit(end, kind) {
    code
      .slice(done, end)
      .split(/\r?\n/)
      .forEach((part, i) => {
        if (i) lines.push([]);
        if (part) lines.at(-1).push(kind ? el(`span.code-${kind}`, part) : part);
      });
    done = end;
  }
  for (const match of code.matchAll(pattern)) {
    const end = match.index + match[0].length;
    let kind = Object.keys(match.groups).find((name) => match.groups[name]);
    if (kind === "word")
      kind = words.has(match[0].toLowerCase()) ? "keyword" : code[end] === "(" && "function";
    if (!kind || kind === "quoted") continue;
    emit(match.index);
    emit(end, kind);
  }
  emit(code.length);
  return lines;
}

function codeBlock(code, language) {
  const lines = highlightLines(code.trimEnd(), language);
  // Jinja leaves long runs of blank lines. All but one are folded away, and the rest keep their numbers.
  const isBlank = (line = []) => line.every((part) => typeof part === "string" && !part.trim());
  const isFolded = (i) => isBlank(lines[i]) && isBlank(lines[i - 1]);
  return el(
    "pre.code",
    { tabindex: 0 },
    el(
      "code",
      lines.map((line, i) => el(isFolded(i) ? "span.line.folded" : "span.line", line, "\n")),
    ),
  );
}
