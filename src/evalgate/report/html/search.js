// Finds cases by the text that they show.

const LETTER = String.raw`[\p{sc=Latin}\p{sc=Cyrillic}\p{sc=Greek}\p{N}]`;

function textOf(row) {
  row.text ??= [row.id, row.input, row.reason, row.tags, detailOf(row)?.texts]
    .flat()
    .filter(Boolean)
    .join("\0")
    .normalize();
  return row.text;
}

/** A phrase in quotes matches whole words only. Any space matches any other. */
function patternOf(phrase, whole) {
  const words = phrase.trim().split(/\s+/);
  const source = words.map((word) => word.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&")).join("\\s+");
  return new RegExp(whole ? `(?<!${LETTER})${source}(?!${LETTER})` : source, "iu");
}

/** Return the rows that hold the query as a phrase or, failing that, hold each of its words. */
function searched(found) {
  const query = (view.get("q") ?? "").normalize().replace(/[“”]/g, '"').trim();
  const terms = [...query.matchAll(/(?<!\S)"([^"]*[^"\s][^"]*)"(?!\S)|\S+/g)];
  if (!terms.length) return { found, notes: [] };
  const having = (patterns) => found.filter((row) => patterns.every((p) => p.test(textOf(row))));
  const notes = gapsIn(found);
  const hasQuotes = terms.some((term) => term[1]);
  if (!hasQuotes) {
    const pattern = patternOf(query, false);
    const whole = having([pattern]);
    if (whole.length || terms.length === 1) return { found: whole, pattern, notes };
  }
  const patterns = terms.map(([word, phrase]) => patternOf(phrase ?? word, Boolean(phrase)));
  const each = having(patterns);
  if (each.length && !hasQuotes) notes.unshift("No case has that phrase. These have all its words.");
  return { found: each, pattern: patterns[0], notes };
}

function gapsIn(found) {
  const bare = found.filter((row) => !detailLine(row)).length;
  const partial = found.filter((row) => row.cut === CUT.partly).length;
  const gaps = [
    bare && `the outputs and steps of ${counted(bare, "case")}`,
    partial && `what was cut from ${counted(partial, "long case")}`,
    page.unlisted && `${counted(page.unlisted, "case")} not listed here`,
  ].filter(Boolean);
  return gaps.length ? [`This search is partial. It does not cover ${gaps.join(", or ")}.`] : [];
}

/** Show where a row matches, unless its own line does. */
function matchView(row, pattern) {
  if (!pattern || [row.id, row.input, row.reason].some((text) => pattern.test(text ?? ""))) return;
  const text = textOf(row);
  const found = pattern.exec(text);
  const end = found.index + found[0].length;
  const before = text.slice(Math.max(0, found.index - 40), found.index).split("\0").at(-1);
  const after = text.slice(end, end + 120).split("\0")[0];
  return element("span.match", { dir: "auto" }, before, element("mark", found[0]), after);
}
