// Any Node on a revision's side runs this first. It logs reads, as `sitecustomize.py` does.
"use strict";
const fs = require("fs");

const { EVALGATE_READS: log, EVALGATE_WORKING_TREE: tree } = process.env;
const seen = new Set([log]);

function note(given) {
  if (given instanceof URL) given = require("url").fileURLToPath(given);
  const path = require("path").resolve(given);
  if (seen.has(path)) return;
  seen.add(path);
  for (const each of new Set([path, fs.existsSync(path) ? fs.realpathSync.native(path) : path])) {
    if (`${each}/`.startsWith(`${tree}/`)) fs.appendFileSync(log, `${each}\0`);
  }
}

for (const owner of log ? [fs, fs.promises] : []) {
  for (const name of ["open", "readFile", "readdir"].flatMap((name) => [name, `${name}Sync`])) {
    if (!owner[name]) continue;
    owner[name] = new Proxy(owner[name], {
      apply(call, self, given) {
        try {
          if (!/^[wa]x?$/.test(given[1])) note(given[0]);
        } catch {} // a descriptor, or what the call itself will refuse
        return Reflect.apply(call, self, given);
      },
    });
  }
}
