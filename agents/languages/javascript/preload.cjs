// Loaded into every Node process. If that is Jest, Vitest or node's own runner, it is asked for a report.
const { existsSync, realpathSync } = require("fs");

const { argv, env, execArgv } = process;
const report = (kind) => `${__dirname}/results/${kind}-${process.pid}-${Date.now()}`;
const given = (list, option) => list.filter((argument) => argument.split("=")[0] === option).length;

function addOptions(...options) {
  if (argv.some((argument) => argument.startsWith("--outputFile"))) return;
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
  const { status } = require("child_process").spawnSync(process.execPath, [...options, ...argv.slice(1)], {
    stdio: "inherit",
    env: { ...env, AUTODEV_INSIDE_TEST: "1" },
  });
  process.exit(status === null ? 1 : status);
}

if (!env.AUTODEV_INSIDE_TEST) {
  const program = existsSync(argv[1] || "") ? realpathSync(argv[1]) : "";
  if (execArgv.includes("--test")) {
    if (process.allowedNodeEnvironmentFlags.has("--test-reporter")) restartWithReporter();
  } else if (/\/jest(-cli)?\/bin\/jest\.js$/.test(program)) {
    addOptions("--json", `--outputFile=${report("jest")}`);
  } else if (program.endsWith("/vitest/vitest.mjs")) {
    addOptions("--reporter=default", "--reporter=json", `--outputFile.json=${report("jest")}`);
  }
}
