// Marks the words in which two texts differ.

const WORDS = /\p{Script=Han}|\p{Script=Hiragana}|\p{Script=Katakana}|[\p{L}\p{N}\p{M}_]+|\s+|./gsu;
const LARGEST_TABLE = 4e6;
const ANCHOR = 12; // words that two long texts must share to be split there

/** Return the nodes of each text. Both get a `.changed` node for each difference, empty or not. */
function marked(oldText, newText) {
  const texts = [oldText, newText].map((text) => text.match(WORDS) ?? []);
  const kept = texts.map((words) => new Uint8Array(words.length));
  flagShared(...texts, ...kept);
  return pieces(...texts, ...kept);
}

/** Flag the equal ends, and the longest common subsequence of what lies between. */
function flagShared(a, b, keptA, keptB) {
  let start = 0;
  let [endA, endB] = [a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) keptA[start] = keptB[start++] = 1;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) {
    keptA[--endA] = keptB[--endB] = 1;
  }
  const part = (fromA, toA, fromB, toB) => [
    a.slice(fromA, toA),
    b.slice(fromB, toB),
    keptA.subarray(fromA, toA),
    keptB.subarray(fromB, toB),
  ];
  const middle = part(start, endA, start, endB);
  if ((endA - start) * (endB - start) <= LARGEST_TABLE) return flagSubsequence(...middle);
  const split = anchor(...middle);
  if (!split) return;
  const [i, j] = split.map((place) => start + place);
  flagShared(...part(start, i, start, j));
  flagShared(...part(i, endA, j, endB));
}

/** Find a run of words near the middle of `a`, as near to the same place in `b` as it comes. */
function anchor(a, b) {
  for (const share of [0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8]) {
    const i = Math.floor(a.length * share);
    const run = a.slice(i, i + ANCHOR);
    for (let away = 0; away < Math.max(a.length, b.length); away++) {
      const j = [i + away, i - away].find((j) => run.every((word, n) => b[j + n] === word));
      if (j !== undefined) return [i, j];
    }
  }
}

function flagSubsequence(a, b, keptA, keptB) {
  const width = b.length + 1;
  const longest = new Uint16Array((a.length + 1) * width);
  for (let i = a.length - 1; i >= 0; i--) {
    // A shared word counts for more than a shared space, which would line up anywhere.
    const worth = a[i].trim() ? 4 : 1;
    for (let j = b.length - 1; j >= 0; j--) {
      const at = i * width + j;
      const matched = a[i] === b[j] ? longest[at + width + 1] + worth : 0;
      longest[at] = Math.max(matched, longest[at + width], longest[at + 1]);
    }
  }
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    const at = i * width + j;
    if (a[i] === b[j]) keptA[i++] = keptB[j++] = 1;
    else if (longest[at + width] >= longest[at + 1]) i++;
    else j++;
  }
}

function pieces(a, b, keptA, keptB) {
  const nodes = [[], []];
  const changes = (i, j) => keptA[i] === 0 || keptB[j] === 0;
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const [fromA, fromB, changed] = [i, j, changes(i, j)];
    while (!changed && keptA[i] && keptB[j]) [i, j] = [i + 1, j + 1];
    while (changes(i, j) && changed) {
      while (keptA[i] === 0) i++;
      while (keptB[j] === 0) j++;
      if (a[i] === " " && changes(i + 1, j + 1)) [i, j] = [i + 1, j + 1]; // one mark, not two
    }
    [a.slice(fromA, i).join(""), b.slice(fromB, j).join("")].forEach((text, side) =>
      nodes[side].push(changed ? element(text ? "mark.changed" : "span.changed", text) : text),
    );
  }
  return nodes;
}

/** Scroll each box to the difference of this number. */
function showDifference(boxes, number) {
  for (const box of boxes) {
    const found = box.querySelectorAll(".changed")[number];
    if (found) scrollWithin(box, found);
  }
}
