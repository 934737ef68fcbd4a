// Loaded into every Node process, old ones too. If that is a test runner, it is asked to run on and for a report.
const { appendFileSync, existsSync, readFileSync, realpathSync } = require("fs");
const Module = require("module");
const path = require("path");

const { argv, env, execArgv } = process;
const report = (kind) => `${__dirname}/results/${kind}-${process.pid}-${Date.now()}`;
const given = (list, option) => list.filter((argument) => argument.split("=")[0] === option).length;
const [folder, ...names] = (env.AUTODEV_TEST_FILES || "").split(":");
const wanted = names.map((name) => path.resolve(folder, name));
const watchers = () => require("./watchers.cjs")(report("node"), (file) => !folder || wanted.includes(file));
const selection = () => require("./selection.cjs");

// The option that chooses the selected tests, unless the command makes a choice of its own.
function choosing(option, values, isOwn) {
  const hasChosen = [...execArgv, ...argv].some((word) => isOwn.test(word));
  return hasChosen ? [] : [].concat(values || []).map((value) => `${option}=${value}`);
}
const byName = () => choosing("--testNamePattern", selection().fullNames(), /^(-t|--test-?name-?pattern)(=|$)/i);

// Puts the wanted files in place of the files, folders and globs that the runner is given.
function narrow(start) {
  const takesPath = /^-[cir]$|^--[^=]*(config|require|import|loader|root|dir|project|setup|file|ignore|exclude)[^=]*$/i;
  const isPath = (word, at) =>
    at >= start && word[0] !== "-" && !takesPath.test(argv[at - 1]) && (/\*/.test(word) || existsSync(word));
  const places = argv.filter(isPath).map((word) => path.resolve(word.split(/[*{(]/)[0]));
  if (!places.length) places.push(process.cwd());
  const files = wanted.filter((file) => places.some((place) => file.startsWith(place)));
  if (!files.length) return;
  const others = argv.filter((word, at) => !isPath(word, at));
  const at = start + /^(run|run-all)$/.test(others[start]);
  others.splice(at, 0, ...files.map((file) => path.relative(".", file)));
  argv.splice(0, Infinity, ...others);
}

function addOptions(...options) {
  if (options.length) narrow(2);
  for (let at; (at = argv.findIndex((word) => /^(--bail(=|$)|-b$|--fail-fast$)/.test(word))) > 0; ) {
    argv.splice(at, /^\d+$/.test(argv[at + 1]) ? 2 : 1);
  }
  argv.splice(argv.includes("--") ? argv.indexOf("--") : argv.length, 0, ...options);
  env.AUTODEV_INSIDE_TEST = "1";
}

// Node has read its options by now, so it starts again with more of them.
function restartWithReporter() {
  const all = [...execArgv, ...(env.NODE_OPTIONS || "").split(" ")];
  const options = [...execArgv];
  if (!given(all, "--test-reporter")) options.push("--test-reporter=spec");
  if (!given(all, "--test-reporter-destination")) options.push("--test-reporter-destination=stdout");
  options.push(`--test-reporter=${__dirname}/reporter.cjs`, `--test-reporter-destination=${report("node")}`);
  options.push(...choosing("--test-name-pattern", selection().ownNames(), /^--test-name-pattern/));
  if (execArgv.includes("--test")) narrow(1);
  const { status } = require("child_process").spawnSync(process.execPath, [...options, ...argv.slice(1)], {
    stdio: "inherit",
    env: { ...env, AUTODEV_INSIDE_TEST: "1" },
  });
  process.exit(status === null ? 1 : status);
}

// A file of tests for node's runner can also be run as a program.
function isTestFile(file) {
  if (!/(test|spec).*\.[cm]?[jt]s$/.test(file) || file.includes("/node_modules/") || process.send) return false;
  const importsRunner = /(from|require) ?\(?["']node:test["']/.test(readFileSync(file, "utf8"));
  return importsRunner && require("worker_threads").isMainThread;
}

// These runners are started in many ways, so they are known by the module that is loaded.
function watchModules() {
  const { load } = Module.prototype;
  Module.prototype.load = function (file) {
    const result = load.apply(this, arguments);
    const found = /\/node_modules\/(?:(mocha)\/lib\/mocha|(tape)\/lib\/test|(jasmine)\/lib\/jasmine)\.c?js$/.exec(file);
    if (found && !env.AUTODEV_INSIDE_TEST) watchers()[found[1] || found[2] || found[3]](this);
    return result;
  };
}

const program = existsSync(argv[1] || "") ? realpathSync(argv[1]) : "";
if (!env.AUTODEV_INSIDE_TEST) {
  const hasReport = argv.some((word) => /^--output-?file/i.test(word));
  if (execArgv.includes("--test") || isTestFile(program)) {
    if (process.allowedNodeEnvironmentFlags.has("--test-reporter")) restartWithReporter();
  } else if (/\/jest(-cli)?\/bin\/jest\.js$/.test(program) && !hasReport) {
    // With few files Jest starts no workers, and would wait for ever on a server that a test left open.
    addOptions("--no-bail", "--forceExit", ...byName(), "--json", `--outputFile=${report("jest")}`);
  } else if (program.endsWith("/vitest/vitest.mjs") && !hasReport) {
    const noBail = parseInt(require(`${program}/../package.json`).version) > 0 ? ["--bail=0"] : [];
    addOptions(...noBail, ...byName(), "--reporter=default", "--reporter=json", `--outputFile.json=${report("jest")}`);
  } else if (/\/ava\/(entrypoints\/)?cli\.m?js$/.test(program)) {
    addOptions("--no-fail-fast", ...choosing("--match", selection().globs(), /^(-m|--match)(=|$)/));
    watchers().ava();
  } else if (/\/tap\/(bin\/run\.js|dist\/esm\/run\.m?js)$/.test(program) && !hasReport) {
    const file = report("tap");
    addOptions("--no-bail", `--output-file=${file}`);
    process.on("exit", () => appendFileSync(file, `\n${process.cwd()}/`));
  } else if (program.endsWith("/borp/borp.js")) {
    addOptions("--reporter=spec", `--reporter=${__dirname}/reporter.cjs:${report("node")}`);
  } else if (program.endsWith("/uvu/bin.js")) {
    addOptions();
    watchers().uvu();
  } else {
    if (program.endsWith("/tape/bin/tape")) narrow(2);
    watchModules();
  }
}

// These tools run none of the product, and counting would only slow them.
const isTool = /\/(npm|pnpm|yarn|corepack|typescript|eslint|prettier)\/(bin|dist)\//.test(program);
if (existsSync(`${__dirname}/watched.json`) && !isTool && Module.SourceMap && process.features.inspector) require("./lines.cjs");
