WORKFLOW ?= triage
MAIN ?= main

.PHONY: gate snapshot

gate:
	evalgate test diff $(WORKFLOW) --against $(MAIN)

snapshot:
	@test "$$(git branch --show-current)" = "$(MAIN)" || { echo "Take snapshots on $(MAIN) only." >&2; exit 2; }
	evalgate test snapshot $(WORKFLOW)
