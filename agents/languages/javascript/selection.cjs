// Turns the ids of the selected tests into what each runner chooses tests by. With none, every test runs.
const { existsSync, readFileSync } = require("fs");

const list = `${__dirname}/selected.json`;
const ids = (existsSync(list) ? require(list) : []).map((id) => id.split(/::(.*)/s));
const tests = ids.every(([, title]) => title) && String(ids).length < 10000 ? ids : [];

// In an id, a control character has become a space, and the middle of a long title an ellipsis.
const escaped = (title) =>
  title.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/( >)? +/g, "[\\x00- >]+").replace(/…|(?<=0x)/g, "[^]*");
const anyOf = (titles) => titles.length > 0 && `^\\s*(${titles.map(escaped).join("|")})\\s*$`;

// Node matches one name at a time. A subtest needs its parent to match, and a suite that matches runs whole.
function ownNames([file, title]) {
  const path = `${process.env.AUTODEV_ROOT}/${file}`;
  const source = existsSync(path) ? readFileSync(path, "utf8").replace(/["`]/g, "'") : "";
  const names = title.split(" > ");
  while (names.length > 1 && ["describe", "suite"].some((word) => source.includes(`${word}('${names[0]}'`))) names.shift();
  return names.flatMap((_, from) => names.slice(from).map((_, more) => names.slice(from, from + more + 1).join(" > ")));
}

exports.fullNames = () => anyOf(tests.map(([, title]) => title));
exports.ownNames = () => !String(tests).includes("…") && anyOf(tests.flatMap(ownNames));
exports.globs = () => tests.map(([, title]) => title.replace(/\W+|(?<=0x)/g, "*"));
