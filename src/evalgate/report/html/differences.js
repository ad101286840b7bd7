// Marks the words in which two texts differ.

const WORDS = /\p{Script=Han}|\p{Script=Hiragana}|\p{Script=Katakana}|[\p{L}\p{N}\p{M}_]+|\s+|./gsu;
const LARGEST_TABLE = 16e6;

/** Return the nodes of each text. */
function marked(oldText, newText) {
  const [a, b] = [oldText, newText].map((text) => text.match(WORDS) ?? []);
  const [keptA, keptB] = shared(a, b);
  return [runs(a, keptA), runs(b, keptB)];
}

/** Flag the words of the longest common subsequence; if that is too costly, of the equal ends. */
function shared(a, b) {
  const keptA = new Uint8Array(a.length);
  const keptB = new Uint8Array(b.length);
  let start = 0;
  let [endA, endB] = [a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) keptA[start] = keptB[start++] = 1;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) {
    keptA[--endA] = keptB[--endB] = 1;
  }
  const [rows, columns] = [endA - start, endB - start];
  const width = columns + 1;
  if (rows * columns > LARGEST_TABLE) return [keptA, keptB];
  const longest = new Uint16Array((rows + 1) * width);
  for (let i = rows - 1; i >= 0; i--) {
    const word = a[start + i];
    // A shared word counts for more than a shared space, which would line up anywhere.
    const worth = word.trim() ? 4 : 1;
    for (let j = columns - 1; j >= 0; j--) {
      const at = i * width + j;
      const matched = word === b[start + j] ? longest[at + width + 1] + worth : 0;
      longest[at] = Math.max(matched, longest[at + width], longest[at + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < columns;) {
    const at = i * width + j;
    if (a[start + i] === b[start + j]) keptA[start + i++] = keptB[start + j++] = 1;
    else if (longest[at + width] >= longest[at + 1]) i++;
    else j++;
  }
  return [keptA, keptB];
}

function runs(words, kept) {
  const pieces = [];
  words.forEach((word, i) => {
    const between = word === " " && kept[i - 1] === 0 && kept[i + 1] === 0;
    const changed = !kept[i] || between;
    if (pieces.at(-1)?.changed === changed) pieces.at(-1).text += word;
    else pieces.push({ changed, text: word });
  });
  return pieces.map(({ changed, text }) => (changed ? element("mark", text) : text));
}
