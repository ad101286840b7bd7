# Copy into .gitlab-ci.yml, or `include:` it. It expects evalgate in vendor/evalgate, as a git
# submodule, a pipeline schedule for the nightly run, and these masked variables:
#   ANTHROPIC_API_KEY  or whichever keys your models need
#   COMMENT_TOKEN      a project token with the Reporter role and the api scope; optional
#   PUSH_TOKEN         a project token with the Developer role or more and the api scope; protected
.evalgate:
  image: python:3.13
  inherit: {default: false}
  variables:
    WORKFLOW: triage
    OWN_PYTHON: /tmp/evalgate/bin/python
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: normal
  cache: &evalgate-replies
    key: evalgate-$WORKFLOW
    paths: [.evalgate/replies]
    unprotect: true # so that merge requests read what the main branch saved
    policy: pull
  before_script:
    # Install your project's dependencies here. Its code runs under the image's Python.
    - export EVALGATE_DEFAULT_PYTHON="$(command -v python)"
    - python -I -m venv "${OWN_PYTHON%/bin/python}"
    - $OWN_PYTHON -I -m pip install --quiet --constraint vendor/evalgate/requirements.lock ./vendor/evalgate
  artifacts:
    when: always
    paths: [reports/evalgate.html]
    reports: {junit: reports/evalgate.xml}

evalgate-gate:
  extends: .evalgate
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  script:
    # The first is set where the pipeline runs on the merged result, as in a merge train.
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - >-
      $OWN_PYTHON -I -m evalgate test diff "$WORKFLOW" --against "$base" --max-budget-usd 5
      --report reports/evalgate.html --report reports/evalgate.xml
      --report reports/evalgate.md --report reports/evalgate.json
  after_script:
    - if [ "$CI_JOB_STATUS" = success ]; then passed=--passed; fi
    - >-
      EVALGATE_CI_TOKEN="$COMMENT_TOKEN" $OWN_PYTHON -I -m evalgate.ci comment "$WORKFLOW" $passed
      --pull "$CI_MERGE_REQUEST_IID" --commit "$CI_COMMIT_SHA" --report reports/evalgate.md

# Brings the snapshot up to date. If the token may not push to the branch, it opens a merge request.
evalgate-update:
  extends: .evalgate
  rules:
    - if: $CI_COMMIT_TITLE =~ /^Update the snapshot of /
      when: never
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: evalgate-$WORKFLOW
  cache:
    <<: *evalgate-replies
    policy: pull-push
    when: always
  script:
    - >-
      EVALGATE_CI_TOKEN="$PUSH_TOKEN" $OWN_PYTHON -I -m evalgate.ci update "$WORKFLOW"
      --max-budget-usd 5 --report reports/evalgate.html --report reports/evalgate.xml

# Fresh calls, which see a provider's drift.
evalgate-nightly:
  extends: .evalgate
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - >-
      $OWN_PYTHON -I -m evalgate test diff "$WORKFLOW" --max-budget-usd 5
      --report reports/evalgate.html --report reports/evalgate.xml
