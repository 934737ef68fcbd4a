// Says which watched lines this thread executes, by V8's own counters, and whether a test reads their file as text.
const children = require("child_process");
const fs = require("fs");
const { SourceMap } = require("module");
const path = require("path");
const { fileURLToPath } = require("url");
const vm = require("vm");
const { MessagePort, threadId } = require("worker_threads");

const { readFileSync, statSync, writeFileSync } = fs; // Tests may replace them.
const { AUTODEV_ROOT: root, NODE_V8_COVERAGE, NYC_CONFIG } = process.env;
const report = `${__dirname}/results/lines-${process.pid}-${threadId}-${Date.now()}`;
const NO_CODE = /^[ \t]*(\/\/.*|\/\*[^]*?\*\/)|^(export |import )?(declare \w|interface \w|type [\w{]).*(\r?\n[ \t}>].*)*/gm;
// What Jest and Vitest put before the first line, unknown to the source map.
const WRAPPER = /^\(\{"Object.<anonymous>":function\([^)]*\)\{|^'use strict';async \([^)]*\)=>\{\{/;

function attempt(action) {
  try {
    return action();
  } catch (_) {}
}

const pathOf = (name) => (/^file:/.test(name) ? fileURLToPath(String(name)) : String(name)).split("?")[0];
const isOurs = (file) => file[0] === "/" && !file.includes("/node_modules/") && !file.startsWith(__dirname);
const isTest = (file) => isOurs(file) && !watched.has(file) && /test|spec/i.test(path.relative(root, file));
const changed = (file) => attempt(() => statSync(file).mtimeMs);
const isBuilt = (file) => /\/(dist|build|out)\/|\.min\./.test(file.replace(root, "")) || changed(file) > started;

const started = changed(`${__dirname}/started`);
const watched = new Map();
for (const [file, lines] of Object.entries(require("./watched.json"))) {
  const text = /\.[cm]?[jt]sx?$/.test(file) && attempt(() => readFileSync(`${root}/${file}`, "utf8").replace(/^\ufeff/, ""));
  if (!text) continue;
  const bare = text.replace(NO_CODE, (found) => found.replace(/./g, " ")).split("\n");
  const code = lines.filter((line) => /[^\s{}()[\];,]/.test(bare[line - 1] || ""));
  watched.set(`${root}/${file}`, { file, text, bare, code, executed: new Set() });
}

const session = new (require("inspector").Session)();
const post = session.post.bind(session);
const scripts = new Map();
const printed = new Set(); // The functions that a test has turned into text.
let isCounting = !NODE_V8_COVERAGE; // Reading the counters resets them, so a project's own coverage tool has them alone.
let isBlind = !isCounting; // Any file may have run out of sight.
let ranTests = false;

function ask(method, parameters) {
  let answer;
  post(method, parameters, (_, result) => (answer = result));
  return answer;
}

function save(mayBeKilled) {
  const records = [...watched.values()].map(({ file, code, executed, read, isLoaded, isEvaluated, isLost }) => {
    const unknown = Boolean(mayBeKilled || isBlind || isLost);
    const record = { file, code, executed: [...executed], read: Boolean(read && !isEvaluated), unknown };
    return isLoaded || ranTests || read || unknown ? `${JSON.stringify(record)}\n` : "";
  });
  attempt(() => writeFileSync(report, records.join("")));
}

function sourceMap(file, source) {
  const [, address] = /.*\/\/# sourceMappingURL=(\S+)/.exec(source.slice(source.lastIndexOf("//# sourceMappingURL="))) || [];
  const isInline = address.startsWith("data:");
  const place = isInline ? file : path.resolve(file, "..", address);
  const map = JSON.parse(isInline ? Buffer.from(address.split(",")[1], "base64") : readFileSync(place));
  const sources = map.sources.map((name) => path.resolve(place, "..", pathOf(map.sourceRoot || ""), pathOf(name)));
  return { ...map, sources: sources.length === 1 && !changed(sources[0]) ? [file] : sources };
}

// For each line of a file, the offsets in the script of what it has become.
function mappedOffsets(file, source, map) {
  const [entries, offsets] = [new SourceMap(map), []];
  let [start, margin] = [0, (WRAPPER.exec(source) || [""])[0].length];
  source.split("\n").forEach((text, row) => {
    for (const { index } of text.slice(margin).matchAll(/[\w$]+|[^\s{}()[\];,]/g)) {
      const { generatedLine, originalSource, originalLine: line } = entries.findEntry(row, index);
      if (generatedLine === row && originalSource === file) (offsets[line] = offsets[line] || []).push(start + margin + index);
    }
    [start, margin] = [start + text.length + 1, 0];
  });
  return offsets;
}

function plainOffsets({ bare }, start) {
  return bare.map((text) => {
    const offsets = [...text.matchAll(/[\w$]+|[^\s{}()[\];,]/g)].map(({ index }) => start + index);
    start += text.length + 1;
    return offsets;
  });
}

// The watched files that a script holds, each with its offsets.
function study(scriptId, file) {
  const isAnonymous = !file || file.startsWith("evalmachine");
  const candidates = isAnonymous ? [...watched.values()].filter(({ read }) => read) : [watched.get(file)].filter(Boolean);
  ranTests = ranTests || isTest(file);
  if (!candidates.length && !(isOurs(file) && isBuilt(file))) return [];
  ask("Debugger.enable");
  const source = ask("Debugger.getScriptSource", { scriptId }).scriptSource;
  // Node itself runs TypeScript by putting spaces in place of the types.
  const isBlanked = (text) => text.split("").every((letter, at) => source[at] === letter || /[\s;]/.test(source[at] || ""));
  const plain = candidates.filter(({ text }) => source.includes(text) || (!isAnonymous && isBlanked(text)));
  for (const each of plain) each.isEvaluated = each.isEvaluated || isAnonymous;
  if (plain.length || isAnonymous) return plain.map((each) => [each, plainOffsets(each, Math.max(source.indexOf(each.text), 0)), source]);

  const map = !NYC_CONFIG && attempt(() => sourceMap(file, source)); // nyc leaves the map of the code that it was given.
  const { sources = [file], sourcesContent } = map || {};
  if (!watched.has(file) && sources.some((name) => name === file || (isOurs(name) && !changed(name)))) isBlind = true;
  const found = sources.flatMap((name, at) => {
    const [each, content] = [watched.get(name), (sourcesContent || [])[at]];
    const fits = each && map && (!content || content.trim() === each.text.trim());
    if (each && !fits) each.isLost = true;
    return fits ? [[each, mappedOffsets(name, source, map), source]] : [];
  });
  for (const each of candidates) each.isLost = each.isLost || !found.some(([other]) => other === each);
  return found;
}

function count() {
  for (const { scriptId, url, functions } of ask("Profiler.takePreciseCoverage").result) {
    if (!scripts.has(scriptId)) scripts.set(scriptId, study(scriptId, pathOf(url)));
    for (const [each, offsets, source] of scripts.get(scriptId)) {
      const ranges = functions.flatMap((one) => one.ranges).reverse();
      ranges.sort((a, b) => a.endOffset - a.startOffset - (b.endOffset - b.startOffset));
      const ran = (at) => (ranges.find((range) => range.startOffset <= at && at < range.endOffset) || {}).count;
      for (const line of each.code) {
        // A line that the map leaves out, as in a long string, goes with what comes before it.
        const own = offsets[line - 1] || (offsets.slice(0, line).filter(Boolean).pop() || [0]).slice(-1);
        if (own.some(ran)) each.executed.add(line);
      }
      each.isLoaded = true;
      each.read = each.read || [...printed].some((text) => source.includes(text));
    }
  }
  return ask("Debugger.disable");
}

function finish() {
  if (isCounting && !attempt(count)) isBlind = true;
  save();
}

function spy(object, name, listener) {
  if (!object[name]) return;
  object[name] = new Proxy(object[name], {
    apply(original, self, values) {
      attempt(() => listener(values, self));
      return Reflect.apply(original, self, values);
    },
  });
}

function isCalledByTest() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, frames) => frames, stackTraceLimit: 12 });
  const files = attempt(() => new Error().stack.map((frame) => frame.getFileName()));
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return isTest(pathOf(files.find((file) => file && file !== __filename && !/graceful-fs|fs-extra|universalify/.test(file))));
}

function spyOnReading() {
  const reading = ([name]) => {
    const each = watched.get(path.resolve(pathOf(name)));
    if (each && isCalledByTest()) each.read = true;
  };
  for (const name of ["readFileSync", "readFile", "createReadStream", "openSync", "open"]) {
    for (const object of [fs, fs.promises]) spy(object, name, reading);
  }
  const starting = ([program, words]) => {
    const command = [program].concat(Array.isArray(words) ? words : []).join(" ");
    if (/(^|[/ ])([ef]?grep|rg|cat|sed|awk|head|tail) /.test(command)) for (const word of command.split(/[\s'"<|;]+/)) reading([word]);
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) spy(children, name, starting);
  const { toString } = Function.prototype;
  const printing = (_, self) => isCalledByTest() && printed.add(toString.call(self));
  spy(Function.prototype, "toString", printing);
  if (!/\/jest/.test(process.argv[1])) return;
  const { createContext } = vm;
  vm.createContext = (...values) => {
    const context = createContext(...values);
    attempt(() => spy(vm.runInContext("Function.prototype", context), "toString", printing));
    return context;
  };
}

function spyOnProcesses() {
  const starting = (program, variables) => {
    if (/\b(bun|deno|electron|chrom\w+|firefox)\b/.test(program) || !variables.includes(`${__dirname}/preload`)) isBlind = true;
  };
  spy(children.ChildProcess.prototype, "spawn", ([{ file, envPairs }]) => starting(file, String(envPairs)));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    spy(children, name, (values) => starting(values[0], `${(values.find((value) => value && value.env) || process).env.NODE_OPTIONS}`));
  }
  // A runner's workers are killed once they have said that a file is done.
  const sending = ([message]) => {
    const { type } = message.ava || message;
    if (/^(testfileFinished|worker-finished)$/.test(type) || "taskId" in message || (process.env.JEST_WORKER_ID && message[0] === 0)) finish();
  };
  spy(MessagePort.prototype, "postMessage", sending);
  spy(process, "send", sending);
  process.on("exit", finish);
  // A server or a thread that a test starts may be killed. A thread does not know its program yet.
  const starts = () => isOurs(process.argv[1] || "") && save(true);
  if (threadId) process.nextTick(starts);
  else starts();
}

// Node's test runner has no inspector in the process that starts the files.
if (watched.size && attempt(() => [session.connect()])) {
  if (isCounting) [ask("Profiler.enable"), ask("Profiler.startPreciseCoverage", { callCount: true, detailed: true })];
  spy(Object.getPrototypeOf(session), "post", ([method]) => {
    if (/PreciseCoverage/.test(method)) [isCounting, isBlind] = [false, true];
  });
  spyOnReading();
  spyOnProcesses();
}
