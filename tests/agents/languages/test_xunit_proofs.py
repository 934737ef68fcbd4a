"""Maven, RSpec, minitest and PHPUnit projects, from detection to a proven patch, with no configuration.

Each registry is a folder that is served on loopback, and that the operator has named as a mirror.
"""

import contextlib
import functools
import hashlib
import json
import ssl
import subprocess
import tarfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from autodev.agents.environment import Network
from autodev.agents.evidence import Suite, verify
from autodev.agents.evidence.running import run_suite
from autodev.agents.languages import language_of
from support.environments import Site
from support.evidence import lists
from support.git import commit, write_files
from support.programs import missing, need

pytestmark = [pytest.mark.needs_tools, pytest.mark.timeout(300)]

OLD = {"two": (2, 4), "never": (1, 9)}
MAVEN_REPOSITORY = Path("/usr/share/maven-repo")  # Debian's.


def cases(template, **more):
    return "".join(template % {"name": name, "n": n, "want": want} for name, (n, want) in (OLD | more).items())


@contextlib.contextmanager
def registry(folder, tls=None):
    """Serve a folder, and give its URL."""
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


async def prepared(tmp_path, sandbox, files, ca_bundle=None, **settings):
    site = Site(tmp_path, sandbox, files)
    problem = await site.prepare(network=Network(["127.0.0.1"], ca_bundle=ca_bundle), settings=settings)
    assert not problem, problem
    return site


async def assert_proves(site, change, test):
    """`change` mends `test` for the case `three`, which it adds, beside one old pass and one old failure."""
    mirror, head = site.checkout.mirror, commit(site.origin, change)
    await mirror.fetch(str(site.origin), [head])
    suites = [Suite(package.folder, package.test_command) for package in site.project.packages]
    commits = {"base": site.checkout.commit, "head": head}
    found = await verify(site.workspaces, "v", mirror, site.environment.sandbox, **commits, suites=suites, timeout=120)
    assert lists(found) == {"fixed": [test % "three"], "already_failing": [test % "never"]}, found.excerpt
    assert found.proven
    return found


async def outcomes(site, files, command=None, only=None):
    """Run the tests on the base with `files` added. Nothing else may show up in the diff."""
    await site.checkout.restore(b"")
    write_files(site.checkout.path, files)
    command = command or site.project.packages[0].test_command
    command = language_of(only).runner.narrow(command, [only]) if only else command
    run = await run_suite(site.environment.sandbox, site.checkout, Suite("", command), 120)
    assert await site.changed() == sorted(files)
    assert run.tests, run.excerpt
    return run.tests


def pom(name, rest):
    parent = "<groupId>acme</groupId><artifactId>all</artifactId><version>1</version>"
    own = f"<parent>{parent}</parent><artifactId>{name}</artifactId>" if name else parent
    return f"<project><modelVersion>4.0.0</modelVersion>{own}{rest}</project>"


def dependency(group, name, version):
    coordinates = f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
    return f"<dependencies><dependency>{coordinates}</dependency></dependencies>"


def newest_plugin(name):
    folders = list((MAVEN_REPOSITORY / f"org/apache/maven/plugins/maven-{name}-plugin").glob("*/*.jar"))
    if not folders:
        missing(f"Debian's package of Maven's {name} plugin is not installed")
    version = max((jar.parent.name for jar in folders), key=lambda text: list(map(int, text.split("."))))
    return f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"


def java_test(name, body):
    imports = "import org.junit.jupiter.api.*; import static org.junit.jupiter.api.Assertions.*;"
    return f"package acme; {imports}\nclass {name} {{\n{body}}}\n"


async def test_maven_with_two_modules_and_a_mirror_that_has_its_own_certificate(tmp_path, sandbox):
    need("mvn", "maven")
    plugins = "".join(map(newest_plugin, ("resources", "compiler", "surefire")))
    root = "<packaging>pom</packaging><modules><module>core</module><module>app</module></modules>"
    root += "<properties><maven.compiler.release>11</maven.compiler.release></properties>"
    root += dependency("org.junit.jupiter", "junit-jupiter-engine", "debian")
    root += f"<build><plugins>{plugins}</plugins></build>"
    case = "@Test void %(name)s() { assertEquals(%(want)s, Calc.twice(%(n)s)); }\n"
    calc = "core/src/main/java/acme/Calc.java"
    source = "package acme; class Calc { static int twice(int n) { return %s; } }"
    core, app = "core/src/test/java/acme/CalcTest.java", "app/src/test/java/acme/AppTest.java"
    files = {"pom.xml": pom("", root), "core/pom.xml": pom("core", ""), calc: source % "n + 2"}
    files |= {"app/pom.xml": pom("app", dependency("acme", "core", "1")), core: java_test("CalcTest", cases(case))}
    files[app] = java_test("AppTest", "@Nested class Inner { @Test void runs() { assertEquals(4, Calc.twice(2)); } }")

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    login = {"MAVEN_MIRROR_USERNAME": "ci", "MAVEN_MIRROR_PASSWORD": "dummy-registry-value"}
    with registry(MAVEN_REPOSITORY, tls) as url:
        site = await prepared(tmp_path, sandbox, files, certificate, MAVEN_MIRROR_URL=url, **login)

    change = {calc: source % "n * 2", core: java_test("CalcTest", cases(case, three=(3, 6)))}
    found = await assert_proves(site, change, f"{core}::CalcTest::%s")
    assert found.still_passing == 2  # One is in the module that needs the one with the failure.
    broken = {app: java_test("AppTest", "@Test void runs() { Calc.half(2); }")}
    assert await outcomes(site, broken) == {
        f"{core}::CalcTest::two": "passed",
        f"{core}::CalcTest::never": "failed",
        app: "unloadable",
    }


@pytest.fixture(scope="module")
def gems(tmp_path_factory):
    """A registry with one gem. The test frameworks are the machine's own."""
    folder = tmp_path_factory.mktemp("gems")
    specification = 'Gem::Specification.new("two", "1.0") { |s| s.summary = s.author = "a"; s.files = ["lib/two.rb"] }'
    write_files(folder, {"lib/two.rb": "TWO = 2", "two.gemspec": specification, "gems/.keep": ""})
    subprocess.run(
        [need("gem", "ruby"), "build", "-q", "two.gemspec", "-o", "gems/two-1.0.gem"], cwd=folder, check=True
    )
    info = "---\n1.0 |\n"
    write_files(folder, {"info/two": info, "versions": f"created_at: 2020-01-01\n---\ntwo 1.0 {md5(info)}\n"})
    with registry(folder) as url:
        yield url


def md5(text):
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def ruby_project(*gems):
    gemfile = 'source "https://gems.example.com"\n' + "".join(f'gem "{name}"\n' for name in ("two", *gems))
    return {"Gemfile": gemfile, "lib/calc.rb": 'require "two"\ndef twice(n) = n + TWO\n'}


RUBY_FIX = {"lib/calc.rb": 'require "two"\ndef twice(n) = n * TWO\n'}


async def test_rspec(tmp_path, sandbox, gems):
    need("rspec", "ruby-rspec")
    case = 'it("doubles %(name)s") { expect(twice(%(n)s)).to eq %(want)s }\n'
    spec = 'require "calc"\nRSpec.describe("Calc") { context("twice") {\n%s} }\n'
    files = ruby_project("rspec") | {".rspec": "--fail-fast --order defined", "spec/calc_spec.rb": spec % cases(case)}
    site = await prepared(tmp_path, sandbox, files, BUNDLE_MIRROR__ALL=gems)
    change = RUBY_FIX | {"spec/calc_spec.rb": spec % cases(case, three=(3, 6))}
    await assert_proves(site, change, "spec/calc_spec.rb::Calc > twice > doubles %s")

    more = 'RSpec.describe("é") { it("is new") { Half.of(2) }; xit("waits") {}; it("is nil") { nil.size } }'
    found = await outcomes(site, {"spec/a_spec.rb": 'require "half"', "spec/b_spec.rb": more})
    assert {test: outcome for test, outcome in found.items() if "calc_spec" not in test} == {
        "spec/a_spec.rb": "unloadable",
        "spec/b_spec.rb::é > is new": "unloadable",
        "spec/b_spec.rb::é > waits": "skipped",
        "spec/b_spec.rb::é > is nil": "failed",
    }


async def test_minitest_and_test_unit_behind_rake(tmp_path, sandbox, gems):
    need("rake")
    case = "def test_%(name)s() = assert_equal(%(want)s, twice(%(n)s))\n"
    test = 'require "minitest/autorun"\nrequire "calc"\nclass CalcTest < Minitest::Test\n%send\n'
    rakefile = 'require "rake/testtask"\nRake::TestTask.new { |t| t.pattern = "test/*_test.rb" }\n'
    files = ruby_project("minitest", "rake", "test-unit") | {
        "Rakefile": rakefile,
        "test/calc_test.rb": test % cases(case),
    }
    site = await prepared(tmp_path, sandbox, files, BUNDLE_MIRROR__ALL=gems)
    assert site.project.packages[0].test_command == "bundle exec rake test"
    change = RUBY_FIX | {"test/calc_test.rb": test % cases(case, three=(3, 6))}
    await assert_proves(site, change, "test/calc_test.rb::CalcTest > test_%s")

    found = await outcomes(
        site,
        {
            "test/a_test.rb": "def (",
            "test/b_test.rb": 'require "minitest/autorun"\ndescribe("B") { it("waits") { skip } }',
        },
    )
    assert (found["test/a_test.rb"], found["test/b_test.rb::B > waits"], len(found)) == ("unloadable", "skipped", 4)
    unit = 'require "test/unit"\nclass U < Test::Unit::TestCase\n'
    unit += "def test_a() = assert(true)\ndef test_b() = flunk\ndef test_c() = omit\nend"
    assert await outcomes(site, {"test/u_test.rb": unit}, only="test/u_test.rb") == {
        "test/u_test.rb::U > test_a": "passed",
        "test/u_test.rb::U > test_b": "failed",
        "test/u_test.rb::U > test_c": "skipped",
    }


async def test_phpunit(tmp_path, sandbox):
    need("composer")
    # The package starts the machine's own PHPUnit.
    starter = f"#!/usr/bin/env php\n<?php require __DIR__ . '/../../autoload.php'; require '{need('phpunit')}';"
    write_files(packages := tmp_path / "packages", {"phpunit": starter})
    with tarfile.open(packages / "phpunit.tar", "w") as archive:
        archive.add(packages / "phpunit", "phpunit/phpunit")
    case = "function test_%(name)s() { $this->assertSame(%(want)s, Calc::twice(%(n)s)); }\n"
    test = "<?php namespace Acme; class %s extends \\PHPUnit\\Framework\\TestCase {\n%s}"
    source = "<?php namespace Acme; class Calc { static function twice($n) { return %s; } }"
    suite = '<testsuites><testsuite name="all"><directory>tests</directory></testsuite></testsuites>'
    files = {
        "composer.json": json.dumps(
            {"require-dev": {"phpunit/phpunit": "*"}, "autoload": {"psr-4": {"Acme\\": "src"}}}
        ),
        "phpunit.xml.dist": f'<phpunit stopOnFailure="true">{suite}</phpunit>',
        "src/Calc.php": source % "$n + 2",
        "tests/CalcTest.php": test % ("CalcTest", cases(case)),
    }
    with registry(packages) as url:
        release = {"name": "phpunit/phpunit", "version": "9.6.0", "bin": ["phpunit"]}
        release["dist"] = {"type": "tar", "url": f"{url}/phpunit.tar"}
        write_files(packages, {"packages.json": json.dumps({"packages": {"phpunit/phpunit": {"9.6.0": release}}})})
        site = await prepared(tmp_path, sandbox, files, COMPOSER_MIRROR_URL=url)
    change = {"src/Calc.php": source % "$n * 2", "tests/CalcTest.php": test % ("CalcTest", cases(case, three=(3, 6)))}
    await assert_proves(site, change, "tests/CalcTest.php::CalcTest::test_%s")

    more = "function testNew() { Calc::half(2); } function testWaits() { $this->markTestSkipped(); }\n"
    more += "/** @dataProvider rows */ function testRow($n) { $this->assertSame(1, $n); }\n"
    more += "static function rows() { return ['one' => [1], [2]]; }"
    added = {"tests/MoreTest.php": test % ("MoreTest", more)}
    assert await outcomes(site, added, "vendor/bin/phpunit --log-junit /tmp/own.xml", "tests/MoreTest.php") == {
        "tests/MoreTest.php::MoreTest::testNew": "unloadable",
        "tests/MoreTest.php::MoreTest::testWaits": "skipped",
        "tests/MoreTest.php::MoreTest::testRow[one]": "passed",
        "tests/MoreTest.php::MoreTest::testRow[#0]": "failed",
    }
