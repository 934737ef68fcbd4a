// Follows mocha, tape, AVA, Jasmine and uvu from inside, leaving their output as it is. One line of JSON for each test.
const { EventEmitter } = require("events");
const { appendFileSync, existsSync } = require("fs");
const Module = require("module");
const { setTimeout } = require("timers"); // A test may fake the global one.

const show = (value) => require("util").inspect(value);

module.exports = (report, isWanted) => {
  const broken = new Set();
  const selection = require("./selection.cjs");

  function record(file, names, outcome, error) {
    const stack = String((error && error.stack) || "").slice(0, 2000);
    const trace = stack.replace(/^( +at (?:[^(\n]*\()?)(?=\w[^\s():]*:\d+:\d+)/gm, `$1${process.cwd()}/`); // mocha shortens paths.
    appendFileSync(report, `${JSON.stringify({ file: file || "", name: names.join(" > "), outcome, trace })}\n`);
  }

  // A file that does not load fails alone.
  function unloadable(file, error) {
    console.error(`Could not load ${file}:`, error);
    record(file, [], "failed");
    broken.add(file);
    process.exitCode = 1;
  }

  function wrap(object, name, wrapper) {
    const original = object[name];
    if (!original) return;
    object[name] = function (...values) {
      return wrapper.call(this, original.bind(this), ...values);
    };
  }

  // The file whose top level is running, rather than a helper that it calls.
  function caller() {
    const frames = new Error().stack.split(/Module\._compile|ModuleJob/)[0].match(/\/[^\s():]+(?=:\d+:\d+)/g) || [];
    const files = frames.map((file) => file.replace(/^\/+/, "/")).filter(existsSync);
    return files.filter((file) => !file.includes("/node_modules/") && !file.startsWith(__dirname)).pop();
  }

  function mocha({ exports: { prototype } }) {
    let first; // Any other instance is one that a test has made.
    const isFirst = (instance) => {
      process.env.AUTODEV_INSIDE_TEST = "1";
      if (!first && instance.files.some(isWantedHere)) {
        const helpers = [].concat(instance.options.file || []).map(absolute);
        instance.files = instance.files.filter((file) => isWantedHere(file) || helpers.includes(absolute(file)));
      }
      return (first = first || instance) === instance;
    };
    const absolute = (file) => require("path").resolve(file);
    const isWantedHere = (file) => isWanted(absolute(file));
    const runOn = (suite) => [suite.bail(false), suite.suites.forEach(runOn)];

    wrap(prototype, "loadFiles", function (load, done) {
      if (!isFirst(this)) return load(done);
      const { files } = this;
      for (const file of files) {
        this.files = [file];
        try {
          load();
        } catch (error) {
          unloadable(absolute(file), error);
        }
      }
      this.files = files;
      if (done) done();
    });
    wrap(prototype, "loadFilesAsync", async function (load, ...options) {
      if (!isFirst(this)) return load(...options);
      const { files } = this;
      for (const file of files) {
        this.files = [file];
        await load(...options).catch((error) => unloadable(absolute(file), error));
      }
      this.files = files;
    });
    wrap(prototype, "run", function (run, done) {
      if (!isFirst(this)) return run(done);
      this.options.bail = false;
      runOn(this.suite);
      if (selection.fullNames() && !this.options.grep) this.options.grep = new RegExp(selection.fullNames());
      const runner = run((failures) => {
        // A test that fails often leaves its server open, and mocha would wait for that for ever.
        if (failures) setTimeout(() => process.exit(1), 500).unref();
        return done && done(failures + broken.size);
      });
      const ended = new Set();
      const failedHooks = [];
      const end = (outcome) => (test, error) => {
        if (broken.has(test.file)) return;
        if (test.type === "hook") return failedHooks.push([test, error]);
        let strays = 0; // The groups that a broken file has left open.
        for (let suite = test.parent; suite; suite = suite.parent) strays += broken.has(suite.file);
        ended.add(test);
        record(test.file, test.titlePath ? test.titlePath().slice(strays) : [test.fullTitle()], outcome, error);
      };
      runner.on("pass", end("passed")).on("fail", end("failed")).on("pending", end("skipped"));
      // The tests that a failed hook has kept from running fail with it.
      return runner.prependListener("end", () => {
        for (const [hook, error] of failedHooks) {
          const left = [];
          if (hook.parent && hook.parent.eachTest) hook.parent.eachTest((test) => test.state || ended.has(test) || left.push(test));
          for (const test of left) end("failed")(test, error);
          if (!left.length) record(hook.file, [hook.fullTitle()], "failed", error);
        }
      });
    });
  }

  function tape(module) {
    const selected = selection.ownNames() && new RegExp(selection.ownNames());
    function watch(test, file, groups) {
      process.env.AUTODEV_INSIDE_TEST = "1";
      const names = [...groups, test.name];
      if (!groups.length && selected && !selected.test(test.name)) test._skip = true;
      let isGroup = false;
      let isChecked = false;
      test.on("test", (inner) => (isGroup = watch(inner, file, names)));
      test.on("result", (result) => {
        if (typeof result === "string" || result.skip || result.todo) return;
        isChecked = true;
        if (result.ok) return;
        const stack = `${result.name}: expected ${show(result.expected)}, got ${show(result.actual)}`;
        record(file, names, "failed", (result.operator === "error" && result.error) || { stack });
      });
      test.once("end", () => (isChecked || !isGroup) && record(file, names, isChecked || !(test._skip || test._todo) ? "passed" : "skipped"));
      wrap(test, "_cb", (body, ...values) => {
        try {
          return body(...values);
        } catch (error) {
          test.error(error);
          test._plan = undefined;
          if (!test.calledEnd) test.end();
        }
      });
      return test;
    }
    const create = (Test, values) => watch(new Test(...values), caller(), []);
    module.exports = new Proxy(module.exports, { construct: create, apply: (Test, _, values) => create(Test, values) });

    wrap(Module.prototype, "load", function (load, file) {
      const isTest = this.parent && /\/tape\/bin\//.test(this.parent.filename) && !file.includes("/node_modules/");
      if (!isTest) return load(file);
      try {
        load(file);
      } catch (error) {
        unloadable(file, error);
      }
    });
  }

  // Its workers tell the main process of each test, and that adds the file to the message.
  function ava() {
    const pending = new Map();
    wrap(EventEmitter.prototype, "emit", (emit, name, ...values) => {
      const result = emit(name, ...values);
      const { type, testFile, title, err, skip, todo } = (name === "message" && values[0] && values[0].ava) || {};
      if (type === "selected-test" && (skip || todo)) record(testFile, [title], "skipped");
      else if (type === "selected-test") pending.set(testFile + title, [testFile, [title]]);
      else if (type === "uncaught-exception") record(testFile, [], "failed");
      else if (type === "test-passed" || type === "test-failed") {
        pending.delete(testFile + title);
        const details = ((err && (err.formattedDetails || err.values)) || []).map((each) => `${each.label} ${each.formatted}\n`);
        record(testFile, [title], type.slice(5), err && { stack: details.join("").slice(0, 500) + err.stack });
      }
      return result;
    });
    process.on("exit", () => pending.forEach((test) => record(...test, "failed")));
  }

  function jasmine({ exports: { prototype } }) {
    wrap(prototype, "execute", function (execute, ...values) {
      if (process.env.AUTODEV_INSIDE_TEST) return execute(...values);
      process.env.AUTODEV_INSIDE_TEST = "1";
      const groups = [];
      this.env.addReporter({
        suiteStarted: (suite) => void groups.push(suite.description),
        suiteDone: () => void groups.pop(),
        specDone({ filename, description, status, failedExpectations }) {
          const outcome = status === "passed" || status === "failed" ? status : "skipped";
          const [error] = failedExpectations.map(({ message, stack }) => ({ stack: `${message}\n${stack}` }));
          record((filename || "").replace("file://", ""), [...groups, description], outcome, error);
        },
      });
      return execute(...values);
    });
  }

  // It has no events, and its ES module cannot be changed. A suite is in sight only as it is bound to be run.
  function uvu() {
    const { bind } = Function.prototype;
    Function.prototype.bind = function (_, suite, group) {
      if (suite && suite.bEach && suite.tests) {
        const file = caller();
        for (const test of [...suite.tests, ...suite.only]) {
          const names = [group, test.name].filter(Boolean);
          wrap(test, "handler", async (body, state) => {
            try {
              await body(state);
              record(file, names, "passed");
            } catch (error) {
              record(file, names, "failed", error);
              throw error;
            }
          });
        }
      }
      return bind.apply(this, arguments);
    };
  }

  return { mocha, tape, ava, jasmine, uvu };
};
