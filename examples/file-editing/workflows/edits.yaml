model: haiku
steps: [{id: edit, role: editor, tools: [file_ops]}]
checks: [{type: files}]
variants:
  careful: {prompts: {editor: prompts/careful.md}}
  larger: {model: sonnet}
cases:
  - id: port
    input: Change the port from 8000 to 9000.
    files: {settings.ini: "host = localhost\nport = 8000\n"}
    expected: {settings.ini: "host = localhost\nport = 9000\n"}
  - id: rename
    input: Rename the function fetch to load.
    files:
      store.py: "def fetch():\n    return 1\n"
      main.py: "import store\n\nprint(store.fetch())\n"
    expected:
      store.py: "def load():\n    return 1\n"
      main.py: "import store\n\nprint(store.load())\n"
