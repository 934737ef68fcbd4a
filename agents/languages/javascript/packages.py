"""Find the packages of a folder with a package.json, and how each is set up and tested."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from autodev.agents.languages.base.folder import Folder, Table, strings, table
from autodev.agents.languages.base.package import Package
from autodev.agents.languages.javascript import testing
from autodev.agents.languages.javascript.checks import find_checks
from autodev.agents.languages.javascript.managers import (
    LOCKS,
    USUAL_VERSIONS,
    Manager,
    find_manager,
    install,
    install_source,
)
from autodev.agents.languages.javascript.manifest import file_needs, local_needs, needs
from autodev.agents.languages.javascript.scripts import Scripts
from autodev.agents.languages.javascript.testing import Tests
from autodev.agents.languages.javascript.versions import PIN_FILES, required_node

_INPUTS = (
    *("package.json", ".npmrc", "patches/*", *PIN_FILES, *(lock for locks in LOCKS.values() for lock in locks)),
    *("pnpm-workspace.yaml", ".pnpmfile.cjs", ".yarnrc", ".yarnrc.yml", ".yarn/patches/*", "bunfig.toml"),
)


@dataclass
class _Workspace:
    folder: Folder
    manifest: Table
    manager: Manager
    members: Mapping[str, Table]  # By folder.
    linked: Mapping[str, Table]  # Those that `file:` dependencies name.
    scripts: dict[str, Scripts] = field(default_factory=dict)

    @property
    def manifests(self) -> dict[str, Table]:
        return {self.folder.name: self.manifest, **self.linked, **self.members}


async def find_packages(folder: Folder) -> list[Package]:
    manifest = await folder.data("package.json")
    patterns = strings((await folder.data("pnpm-workspace.yaml")).get("packages"))
    patterns += strings(manifest.get("workspaces")) + strings(table(manifest, "workspaces").get("packages"))
    members = {member.name: await member.data("package.json") for member in folder.members(patterns, "package.json")}
    files = sorted(set(file_needs({folder.name: manifest, **members})))
    linked = {name: await folder.at(name).data("package.json") for name in files}
    workspace = _Workspace(folder, manifest, await find_manager(folder, manifest), members, linked)
    for name, own in workspace.manifests.items():
        workspace.scripts[name] = await testing.read_scripts(folder.at(name), own, manifest, workspace.manager)
    root, *inner = [await _package(workspace, name, tests) for name, tests in (await _tests(workspace)).items()]
    inputs = [*map(folder.path, (*_INPUTS, *(f"{pattern}/package.json" for pattern in patterns)))]
    inputs += [path for name in files for path in (name, f"{name}/package.json")]
    depends_on = tuple(members) if root.test_command or root.checks else ()
    return [await _with_setup(workspace, replace(root, depends_on=depends_on, inputs=tuple(inputs))), *inner]


async def _tests(workspace: _Workspace) -> dict[str, Tests]:
    """The tests of the root and then of each member, so that none is run twice."""
    folder, scripts = workspace.folder, workspace.scripts
    root = testing.find_tests(folder, workspace.manifest, scripts[folder.name], is_member=False)
    members = {
        name: testing.find_tests(folder.at(name), manifest, scripts[name], is_member=True)
        for name, manifest in workspace.members.items()
    }
    if not any(tests.steps for tests in members.values()):
        return {folder.name: root, **members}
    if not root.source or any(step.is_test and step.runs_members for step in root.steps):
        own = [step for step in root.steps if not (step.is_test and step.runs_members)]
        root = root._replace(steps=own) if root.source and any(step.runner for step in own) else Tests()
    settings = [await folder.text(name) for name in folder.glob("vite*.config.*", "jest.config.*")]
    if folder.holds("vitest.workspace.*") or re.search(
        r"\bprojects\W?:", f"{settings}{workspace.manifest.get('jest')}"
    ):
        members = {name: Tests() if tests.runners & root.runners else tests for name, tests in members.items()}
    return {folder.name: root, **members}


async def _package(workspace: _Workspace, name: str, tests: Tests) -> Package:
    folder, manifests = workspace.folder.at(name), workspace.manifests
    if tests.steps:  # Built with each test run, because a build from set-up would hold the base's code.
        built = testing.built_members(folder, manifests[name], {**workspace.linked, **workspace.members})
        builds = [step for each in built for step in testing.build_of_member(folder, each, workspace.scripts[each])]
        inner = {each: own for each, own in manifests.items() if Package(name).holds(each) and each not in built}
        builds += await testing.own_build(folder, workspace.scripts[name], tests, inner)
        tests = tests._replace(steps=[*builds, *tests.steps])
    command = tests.command(needs_builds=not folder.by_convention)
    return Package(
        name,
        test_command=command,
        checks=tuple(find_checks(folder, manifests[name], workspace.manifest)),
        depends_on=tuple(local_needs(manifests[name], workspace.members)),
        sources={"test_command": tests.source} if command and tests.source else {},
    )


async def _with_setup(workspace: _Workspace, root: Package) -> Package:
    folder, manager = workspace.folder, workspace.manager
    programs = {program for scripts in workspace.scripts.values() for program in scripts.programs}
    node = await required_node(folder, workspace.manifest, manager, programs)
    others = [Manager(name) for name in USUAL_VERSIONS if name in programs and name != manager.name]
    dependencies = {name for manifest in workspace.manifests.values() for name in needs(manifest)}
    if not (workspace.members or dependencies or others or manager.name != "npm"):
        return replace(root, toolchains=(node,))
    # Under Plug'n'Play there is no node_modules/.bin, and a `file:` dependency is kept in an archive.
    is_pnp = manager.is_modern_yarn and not re.search(r"nodeLinker: \W?(node|pnpm)", await folder.text(".yarnrc.yml"))
    return replace(
        root,
        setup=install(folder, manager, dependencies),
        bootstrap=tuple(each.fetch for each in (manager, *others) if each != Manager("npm")),
        toolchains=(node,),
        variables={"YARN_NODE_LINKER": "node-modules"} if is_pnp else {},
        sources=root.sources if folder.by_convention else {**root.sources, "setup": install_source(folder, manager)},
    )
