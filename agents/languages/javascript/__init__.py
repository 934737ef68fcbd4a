"""JavaScript and TypeScript, with npm, pnpm, yarn or Bun."""

import re

from autodev.agents.languages.base import language, patterns
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.javascript import hooks, managers
from autodev.agents.languages.javascript.manifest import holds_entry_point
from autodev.agents.languages.javascript.packages import find_packages
from autodev.agents.sandbox_paths import DEPS, WORKDIR


def _outline(path: str, source: bytes) -> list[Unit]:
    from autodev.agents.languages.javascript.outline import outline

    return outline(path, source)


def _with_new_names(old: bytes, new: bytes) -> bytes:
    from autodev.agents.languages.javascript.grafting import with_new_names

    return with_new_names(old, new)


LANGUAGE = language.Language(
    "JavaScript",
    suffixes=("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"),
    manifests=("package.json",),
    find_packages=find_packages,
    lock_files=(
        *("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
        *("bun.lock", "bun.lockb", "deno.lock"),
    ),
    generated_files=("*.min.js", "*.min.css", "*.js.map", "*.css.map"),
    tool_caches=("node_modules", ".eslintcache"),
    toolchains=(
        language.Toolchain(
            "Node.js",
            "node",
            registry_probe="yarn info yarn name || npm view npm name",  # yarn has its own host.
            prefix_arguments=("-p", "path.resolve(process.execPath, '../..')"),
            installs=(("NVM_DIR", "~/.nvm", "versions/node/v*"),),
            conda=("nodejs",),
            usual_series="22",
        ),
    ),
    setup=language.SetupRules(
        variables={"YARN_GLOBAL_FOLDER": f"{DEPS}/yarn", "npm_config_update_notifier": "false"},
        online_variables={"npm_config_audit": "false", "npm_config_fund": "false"},
        offline_variables={"npm_config_offline": "true", "pnpm_config_verify_deps_before_run": "false"},
        proxy_variables=("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
        ca_variables=("NODE_EXTRA_CA_CERTS",),
        package_managers={name: managers.Manager(name).fetch for name in managers.USUAL_VERSIONS},
        last_steps={"link local dependencies": managers.LINK_COPIES},
        rebuilds=("npm run build", "npm run prepare", "npm run postinstall"),
        bin_folders=("node_modules/.bin",),
        dependency_folders=("node_modules",),
        written_folders=(".cache", ".tmp", ".vite", ".vite-temp"),
        build_output=(".next/", ".turbo/", ".pnpm-store/", "*.tsbuildinfo"),
        is_build_output=holds_entry_point,
    ),
    runner=hooks.RUNNER,
    messages=language.MessagePatterns(
        not_started="Missing script: |ERR_PNPM_NO_SCRIPT",
        no_tests=r"^No tests? (files )?found|^\S tests 0$|^ *0 passing|^Could not find '",
        build_failed=r"error TS\d+",
        missing=r"^\w*Error.{0,40}: (Cannot find (module|package)|.* does not provide an export named)"
        r"|^TypeError: (\(0 ?, [\w$.]+\)|[\w$]+|__v\w+\.[\w$]+) is not a (function|constructor)",
        maybe_missing="^(E +)?(TypeError: .*is not a (function|constructor)|Error: ENOENT)",
        frames=lambda trace: re.findall(rf"(?m)^\s+at .*?{WORKDIR}/(?!node_modules/)([^:\n]+):\d+", trace),
    ),
    tests=language.TestRules(
        files=r"tests?\.[cm]?[jt]s|test[_-][^/]*\.[cm]?js|([^/]*[._-](test|spec)|__tests__/.*)\.[cm]?[jt]sx?",
        support_files=r"(jest|vitest|ava)\.(config|setup|workspace)\.\w+|setupTests\.\w+",
        outline=_outline,
        with_new_names=_with_new_names,
        may_be_inline=lambda source: b"import.meta.vitest" in source,
        runners=("jest", "vitest", "mocha"),
        linters=("eslint", "tsconfig", "nyc"),
        shared_settings=("package.json",),
        under_test=(
            r"JEST_WORKER_ID|NODE_TEST_CONTEXT|env\W+VITEST|__vitest_\w+__|typeof (global\w*\.)?(jest|vi|describe|it)\b"
            r"|\bglobal(This)?\.(jest|describe|it|expect)\b|(NODE_ENV|env\.MODE)\W*[!=]=+ *[\"'`]test"
            r"|test[\"'`] *[!=]=.*NODE_ENV"
            r"|MOCHA_WORKER_ID|[\"'`](describe|it|jest)[\"'`] in global\w*|npm_lifecycle_event\b.*[\"'`]test"
            r"|(\.stack|process\.argv)\b.*[\"'`/.](jest|vitest|mocha|spec\b|test[./])"
            r"|(\.stack|execArgv|require\.main|NODE_ENV)\b.*\([\"'`/][-.]*(jest|vitest|mocha|test)"
        ),
    ),
    search=language.SearchRules(
        definitions=(patterns.DECLARATION, patterns.GLOBAL, patterns.METHOD),
        imports=(patterns.QUOTED,),
        more_suffixes=("vue", "svelte"),
        folder_modules=("index",),
    ),
)
