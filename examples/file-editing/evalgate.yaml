tools:
  allow: [write]
