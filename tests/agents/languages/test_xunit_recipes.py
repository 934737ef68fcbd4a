"""What is found for Java, Ruby, PHP and .NET projects, and how their runners' reports are read."""

import json

import pytest

from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.running import read_run
from autodev.agents.languages import language_of
from autodev.agents.languages.base.results import DottedNames
from autodev.agents.projects import Overrides, describe
from autodev.agents.sandbox import CommandResult

MVNW = {"mvnw": "", ".mvn/wrapper/maven-wrapper.properties": ""}
MODULES = "<project><modules><module>a</module></modules></project>"
XUNIT = '<Project><%s</TargetFramework><PackageReference Include="xunit" /></Project>'
PHPUNIT = json.dumps({"require": {"php": "^7.4 || ^8.0"}, "require-dev": {"phpunit/phpunit": "^9"}})
RAKE = {"Gemfile": "", "test/a_test.rb": ""}


def gradlew(version):
    properties = f"distributionUrl=https\\://example.com/gradle-{version}-bin.zip\r\n"
    return {
        "gradlew": "",
        "gradle/wrapper/gradle-wrapper.jar": "",
        "gradle/wrapper/gradle-wrapper.properties": properties,
    }


def workflow(language, versions, command, **env):
    setup = {"uses": f"actions/setup-{language}@v4", "with": {f"{language}-version": "${{ matrix.v }}"}}
    job = {"runs-on": "ubuntu-latest", "strategy": {"matrix": {"v": versions}}, "steps": [setup, {"run": command}]}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "env": env, "jobs": {"test": job}})}


async def package_of(files, configured=None, **options):
    async def read(path):
        return files[path].encode()

    return (await describe(files, read, configured, **options)).packages[-1]


@pytest.mark.parametrize(
    ("files", "part"),
    [
        ({"pom.xml": MODULES, "a/pom.xml": ""}, "mvn --batch-mode --offline --fail-at-end test "),
        ({"pom.xml": "", **MVNW}, "sh ./mvnw --batch-mode --offline"),
        ({"pom.xml": MODULES, **workflow("java", [17], "mvn -B verify")}, "--fail-at-end package "),
        ({"settings.gradle.kts": "", **gradlew("8.5")}, "sh ./gradlew --offline --continue test"),
        ({"pom.xml": "", "build.gradle": "", **workflow("java", [17], "gradle test")}, "gradle --offline"),
        ({"Gemfile": "gem 'rspec'", "spec/a_spec.rb": ""}, "bundle exec rspec"),
        ({"Gemfile": "gem 'minitest'", "spec/a_spec.rb": ""}, "' 'spec/**/*_spec.rb'"),
        ({**RAKE, "Rakefile": "Rake::TestTask.new(:test) do |t|"}, "bundle exec rake test"),
        ({**RAKE, "Rakefile": "Rake::TestTask.new(:unit) do |t|"}, "bundle exec ruby -Ilib"),
        ({**RAKE, "ext/a/extconf.rb": ""}, "bundle exec rake compile && "),
        ({**RAKE, "config/application.rb": "", "config/database.yml": ""}, "db:test:prepare && bundle exec rails test"),
        ({**RAKE, ".rspec": "", "spec/a_spec.rb": ""}, "(failed=0; bundle exec rspec || failed=1; bundle exec ruby"),
        ({"test/test_a.rb": ""}, "ruby -Ilib"),
        ({"composer.json": PHPUNIT, "tests/ATest.php": ""}, "phpunit tests"),
        ({"composer.json": "{", "tests/ATest.php": "", "tests/phpunit.xml": ""}, "--configuration tests/phpunit.xml"),
        ({"composer.json": '{"require-dev": {"pestphp/pest": "*"}}', "phpunit.xml": ""}, "pest"),
        ({"composer.json": '{"autoload": {"classmap": ["src"]}}', "phpunit.xml": ""}, "composer dump-autoload"),
        (
            {"A.sln": "", "A/A.csproj": "", "B/B.csproj": XUNIT % "TargetFramework>net8.0"},
            "test ./B/B.csproj --no-restore",
        ),
        ({"src/A.slnx": "", "src/B/B.csproj": XUNIT % "TargetFrameworks>net48;net10.0;net8.0"}, "--framework net10.0"),
    ],
)
async def test_the_test_command(files, part):
    assert part in (await package_of(files)).test_command


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({"pom.xml": "<maven.compiler.release>21</maven.compiler.release>"}, [("javac", "21", True, ""), "mvn"]),
        ({"pom.xml": "<source>1.7</source>", **MVNW}, [("javac", "8", True, "20")]),
        ({"pom.xml": "", ".java-version": "\ufeff1.8\r\n", **MVNW}, [("javac", "8", False, "")]),
        ({"pom.xml": "", ".tool-versions": "java temurin-21.0.2+13", **MVNW}, [("javac", "21", False, "")]),
        ({"pom.xml": "", **MVNW, **workflow("java", [21, 11], "./mvnw test")}, [("javac", "11", True, "22")]),
        (
            {"build.gradle": "sourceCompatibility = JavaVersion.VERSION_11", **gradlew("7.6")},
            [("javac", "11", True, "21")],
        ),
        ({"build.gradle.kts": "jvmToolchain(21)"}, [("javac", "21", False, ""), "gradle"]),
        ({"a.gemspec": 's.required_ruby_version = ">= 2.7.0"'}, [("ruby", "2.7", True, "")]),
        ({"Gemfile": "", ".ruby-version": "ruby-3.3.4\n"}, [("ruby", "3.3", False, "")]),
        ({"Gemfile": 'ruby file: ".ruby-version"', ".ruby-version": "3.3.4\n"}, [("ruby", "3.3.4", False, "")]),
        ({"Gemfile": 'ruby "3.2.2"'}, [("ruby", "3.2.2", False, "")]),
        ({"composer.json": PHPUNIT}, [("php", "7.4", True, "")]),
        ({"B.csproj": XUNIT % "TargetFramework>net8.0"}, [("dotnet", "8.0", True, "")]),
        ({"B.csproj": "", "global.json": '{"sdk": {"version": "9.0.100"}}'}, [("dotnet", "9.0", False, "")]),
    ],
)
async def test_the_toolchains(files, wanted):
    found = (await package_of(files)).toolchains
    assert [(t.program, t.version, t.or_later, t.below) if t.version else t.program for t in found] == wanted


async def test_convention_leaves_wrappers_and_rake_aside():
    rake = {**RAKE, "Rakefile": "task :test"}
    for files, start in (({"pom.xml": "", **MVNW}, "mvn "), (rake, "bundle exec ruby ")):
        assert (await package_of(files, by_convention=True)).test_command.startswith(start)


async def test_a_workflows_options_for_maven_leave_it_its_repository():
    options = (await package_of({"pom.xml": "", **workflow("java", [17], "mvn test", MAVEN_OPTS="-Xmx2g")})).variables
    assert options["MAVEN_OPTS"].startswith("-Xmx2g -Dmaven.repo.local=/deps/")


async def test_a_configured_set_up_gets_the_tools_that_it_calls():
    setup = ["mvn dependency:go-offline", "bundle install", "composer install"]
    package = await package_of({"README.md": ""}, {"": Overrides(setup=setup)})
    assert [each.program for each in package.toolchains] == ["javac", "mvn", "ruby", "php"]
    assert "proxyHost" in package.bootstrap[0]


@pytest.mark.parametrize(
    ("command", "file", "end"),
    [
        ("mvn -o test", "a/src/test/java/BTest.java", " -Dtest=BTest -Dsurefire.failIfNoSpecifiedTests=false"),
        ("sh ./gradlew --offline test", "src/test/kotlin/BTest.kt", " test --tests BTest"),
        ("bundle exec rspec", "spec/a_spec.rb", "rspec spec/a_spec.rb"),
        ("bundle exec rake test", "test/a_test.rb", "rake test TEST='{test/a_test.rb}'"),
        ("dotnet test ./B.csproj", "BTests.cs", "test --filter 'FullyQualifiedName~BTests' ./B.csproj"),
        ("make test", "BTest.java", None),
        ("mvn test && ./more.sh", "BTest.java", None),
        ("bundle exec rspec", "spec/$(a)_spec.rb", None),
    ],
)
def test_a_command_is_narrowed(command, file, end):
    narrowed = language_of(file.replace(".kt", ".java")).runner.narrow(command, [file])
    assert narrowed is None if end is None else end in narrowed


def test_which_files_are_tests():
    tests = {"a/src/integrationTest/java/Data.java", "A.Tests/Data.cs", "src/CalcTest.php", "spec/a_spec.rb"}
    product = {"src/main/java/AbTest.java", "src/Contest.cs", "src/Latest.php", "lib/spec_reader.rb"}
    assert on_test_side(tests | product, tests | product) == tests


GRADLE = """<testsuite><testcase classname="b.CalcTest$Inner" name="adds()"/>
<testcase classname="b.CalcTest" name="rows(int, String[])[2]"><failure/></testcase>
<testcase classname="b.Unknown" name="[1] Row@1b6d3586"><skipped/></testcase></testsuite>"""
TRX = """\ufeff<?xml version="1.0" encoding="utf-8"?><TestRun xmlns="urn:trx"><Results>
<UnitTestResult testId="1" testName="B.CalcTests.Rows(n: 1.5)" outcome="Failed"/>
<UnitTestResult testId="2" testName="A title" outcome="NotExecuted"/></Results><TestDefinitions>
<UnitTest id="1"><TestMethod className="B.CalcTests" name="Rows"/></UnitTest>
<UnitTest id="2"><TestMethod className="B.CalcTests+Inner, B" name="Waits"/></UnitTest></TestDefinitions></TestRun>"""
JAVA, CS = "m/src/test/java/b/CalcTest.java", "B.Tests/CalcTests.cs"


@pytest.mark.parametrize(
    ("path", "report", "tests"),
    [
        (
            "m/build/test-results/test/TEST-b.CalcTest.xml",
            GRADLE,
            {
                f"{JAVA}::CalcTest::Inner::adds": "passed",
                f"{JAVA}::CalcTest::rows[2]": "failed",
                "b.Unknown::[1] Row": "skipped",
            },
        ),
        (
            "/tmp/hooks/results/dotnet/run.trx",
            TRX,
            {f"{CS}::CalcTests::Rows[n: 1.5]": "failed", f"{CS}::CalcTests::Inner::Waits": "skipped"},
        ),
        ("/tmp/hooks/results/dotnet/run.trx", TRX[:200], {}),
        ("/tmp/hooks/results/phpunit-1", f'<!DOCTYPE a [<!ENTITY b "c">]><a>{GRADLE}</a>', {}),
    ],
)
def test_a_report_is_read(path, report, tests):
    names = DottedNames([JAVA, "m/src/test/java/a/CalcTest.java", CS], "")
    assert read_run(CommandResult(1, "", False), {path: report.encode()}, names).tests == tests


@pytest.mark.parametrize(
    ("output", "file"),
    [
        ("/workspace/a/B.java:3: error: cannot find symbol", "a/B.java"),
        ("e: file:///workspace/a/B.kt:3:9 Unresolved reference", "a/B.kt"),
        ("/workspace/a/B.cs(3,9): error CS0117: no definition [/workspace/a/a.csproj]", "a/B.cs"),
        ("[WARNING] /workspace/a/B.java:[3,9] deprecated", None),
    ],
)
def test_a_file_that_does_not_compile_is_unloadable(output, file):
    run = read_run(CommandResult(1, output, False), {}, DottedNames([], ""))
    assert run.tests == ({file: "unloadable"} if file else {})
