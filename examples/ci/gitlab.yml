# Copy into .gitlab-ci.yml. It expects evalgate in vendor/evalgate, as a git submodule, and
# the masked variables ANTHROPIC_API_KEY and PUSH_TOKEN (a project token that may push to main).
default:
  image: python:3.13
  before_script:
    - python -m pip install ./vendor/evalgate

variables:
  GIT_DEPTH: "0"
  GIT_SUBMODULE_STRATEGY: normal

gate:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - evalgate test diff triage --against "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --report evalgate.xml --report evalgate.html
  artifacts:
    when: always
    paths: [evalgate.html]
    reports: {junit: evalgate.xml}

snapshot:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  resource_group: evalgate-snapshot
  script:
    - evalgate test snapshot triage
    - git add snapshots
    - git -c user.name=evalgate -c user.email=evalgate@example.invalid commit -m "Refresh the snapshot [skip ci]"
    - git push "https://evalgate:$PUSH_TOKEN@$CI_SERVER_HOST/$CI_PROJECT_PATH.git" "HEAD:$CI_DEFAULT_BRANCH"
