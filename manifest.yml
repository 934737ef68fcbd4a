# The GitHub App that `autodev setup` registers. docs/run/setup.md says what each permission is for.
name: AutoDev
description: Label an issue, get a tested and reviewed pull request.
public: false
default_permissions:
  actions: read
  checks: write
  contents: write
  issues: write
  metadata: read
  pull_requests: write
  statuses: write
default_events:
  - check_run
  - check_suite
  - commit_comment
  - issue_comment
  - issues
  - pull_request
  - pull_request_review
  - pull_request_review_comment
  - repository
  - status
  - workflow_run
