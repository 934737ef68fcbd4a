"""CI services other than GitHub Actions. What they give to a branch is set where the App cannot look."""

import re
from collections.abc import Iterable, Iterator

from autodev.handlers.task.exposure import Exposure

# For each: its files, and the names under which it reports.
_SERVICES = {
    "amplify": (r"amplify\.ya?ml", "amplify"),
    "appveyor": (r"\.?appveyor\.ya?ml", "appveyor"),
    "azure-pipelines": (r"([^/]+/)?\.?azure-pipelines[^/]*\.ya?ml|\.azure-?pipelines/.*|\.vsts-ci\.yml", "azure.pipel"),
    "bitbucket": (r"bitbucket-pipelines\.yml", "bitbucket"),
    "bitrise": (r"bitrise\.ya?ml", "bitrise"),
    "buildkite": (r"\.?buildkite/.*|buildkite\.(ya?ml|json)", "buildkite"),
    "circleci": (r"\.circleci/.*|circle\.yml", "circleci"),
    "cirrus": (r"\.cirrus\.(ya?ml|star)", "cirrus"),
    "cloud-build": (r"cloudbuild[^/]*\.(ya?ml|json)", "cloud.build"),
    "cloudflare": (r"wrangler\.(toml|jsonc?)", "cloudflare"),
    "codebuild": (r"buildspec[^/]*\.ya?ml", "codebuild"),
    "codefresh": (r"codefresh\.ya?ml", "codefresh"),
    "codemagic": (r"codemagic\.ya?ml", "codemagic"),
    "drone": (r"\.drone\.(ya?ml|star|jsonnet)", r"\bdrone\b"),
    "gitea": (r"\.(gitea|forgejo)/workflows/.*", "gitea|forgejo"),
    "gitlab": (r"\.gitlab-ci\.ya?ml", "gitlab"),
    "harness": (r"\.harness/.*", "harness.io"),
    "jenkins": (r"([^/]+/)?Jenkinsfile[^/]*", "jenkins"),
    "netlify": (r"netlify\.toml", "netlify"),
    "semaphore": (r"\.semaphore/.*", "semaphore"),
    "teamcity": (r"\.teamcity/.*", "teamcity"),
    "tekton": (r"\.tekton/.*", "tekton|pipelines.as.code"),
    "travis": (r"\.travis\.ya?ml", "travis"),
    "vercel": (r"vercel\.json", "vercel"),
    "woodpecker": (r"\.woodpecker(\.ya?ml|/.*)", "woodpecker"),
    "zuul": (r"\.?zuul(\.yaml|\.d/.*)", "zuul"),
}
FILES = re.compile("|".join(files for files, _ in _SERVICES.values()), re.IGNORECASE)
_ANY_CI = re.compile(r"(?<![a-z])(ci|continuous.integration)(?![a-z])", re.IGNORECASE)


def configured(paths: Iterable[str]) -> Iterator[Exposure]:
    ours = sorted(filter(FILES.fullmatch, paths))
    for service, (files, _) in _SERVICES.items():
        if path := next((path for path in ours if re.fullmatch(files, path, re.IGNORECASE)), None):
            yield Exposure(path, "service", service, certain=False)


def reporting(reporters: Iterable[str]) -> Iterator[Exposure]:
    """From other Apps' names and statuses' contexts, for a service that keeps no file in the repository."""
    for reporter in reporters:
        known = (service for service, (_, name) in _SERVICES.items() if re.search(name, reporter, re.IGNORECASE))
        if service := next(known, reporter.partition(":")[0].lower() if _ANY_CI.search(reporter) else None):
            yield Exposure(reporter, "service", service, certain=False)
