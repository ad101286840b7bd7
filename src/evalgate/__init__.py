"""Know before merging whether a change made your LLM system worse. See `evalgate.api`."""
