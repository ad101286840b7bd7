# For any other CI. Keep .evalgate/replies/ in its cache: save it after `update`, restore it always.
WORKFLOW ?= triage
MAIN ?= main

.PHONY: gate accept snapshot update nightly on-main

gate:
	evalgate test diff $(WORKFLOW) --against $(MAIN)

# make accept REASON="Refunds now go to billing"
accept:
	evalgate test accept $(WORKFLOW) --against $(MAIN) --reason "$$REASON"

snapshot: on-main
	evalgate test snapshot $(WORKFLOW)

update: on-main
	evalgate test snapshot $(WORKFLOW) --update

nightly:
	evalgate test diff $(WORKFLOW)

# CI often checks out a commit and no branch.
on-main:
	@test "$$(git branch --show-current)" = "$(MAIN:origin/%=%)" || \
	  test "$$(git branch --show-current)$$(git rev-parse HEAD)" = "$$(git rev-parse -q --verify $(MAIN))" || \
	  { echo "Take snapshots on $(MAIN) only." >&2; exit 2; }
