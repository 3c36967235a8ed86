# Include this in .gitlab-ci.yml, copy nightly.toml to the top of the repository, and add a nightly pipeline schedule.
# The variable AUDITOR_STORE is the URL of the store, and AUDITOR_PACKAGE what pip installs auditor from.
# The nightly runner has a device, pypto and pytest. A merge request installs those two from requirements.txt.
# A change's own code runs in its job, so the storage key that unprotected branches get must only be able to read.
#
# GitLab takes SARIF only from a job that succeeds. So an audit saves its exit code, and the job `gate` fails with it.

.audit:
  stage: test
  before_script:
    - python3 -m venv "$CI_PROJECT_DIR.tmp/auditor"
    - '"$CI_PROJECT_DIR.tmp/auditor/bin/pip" install "$AUDITOR_PACKAGE"'
  artifacts:
    paths: [audit.md, audit.sarif, audit.code]
    reports:
      sarif: audit.sarif

nightly:
  extends: .audit
  tags: [ascend]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - |
      code=0
      "$CI_PROJECT_DIR.tmp/auditor/bin/auditor" run --out "$AUDITOR_STORE" --config nightly.toml \
        --label "branch=$CI_COMMIT_REF_NAME" --markdown audit.md --sarif audit.sarif -- pytest tests/ || code=$?
      echo "$code" > audit.code

merge-request:
  extends: .audit
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - pip install -r requirements.txt
    - |
      code=0
      "$CI_PROJECT_DIR.tmp/auditor/bin/auditor" run --no-device --against "$AUDITOR_STORE" --config nightly.toml \
        --label "branch=$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" --markdown audit.md --sarif audit.sarif \
        -- pytest tests/ || code=$?
      echo "$code" > audit.code

gate:
  stage: test
  needs:
    - { job: nightly, optional: true }
    - { job: merge-request, optional: true }
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" || $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - cat audit.md || true
    - exit "$(cat audit.code)"
