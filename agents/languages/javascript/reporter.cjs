// A reporter for node's test runner: one line of JSON for each test.
const path = require("path");

module.exports = async function* (events) {
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;
    const { error, type: kind } = data.details || {};
    const skipped = data.skip !== undefined || data.todo !== undefined;
    const file = /^file:/.test(data.file) ? require("url").fileURLToPath(data.file) : data.file;
    // A file is reported as a test of its own if it crashed, or if it declares none.
    const whole = data.nesting === 0 && path.resolve(data.name) === (file || data.name);
    if (error ? error.failureType === "subtestsFailed" : kind === "suite") continue;
    yield JSON.stringify({
      file: file || "",
      name: whole ? "" : [...names.slice(0, data.nesting), data.name].join(" > "),
      outcome: skipped ? "skipped" : error ? "failed" : "passed",
      trace: String((error && error.cause && error.cause.stack) || "").slice(0, 2000),
    }) + "\n";
  }
};
