# Written and labelled by a model. `expected` lists what the translation must hold.
- id: opening-hours
  target_language: French
  input: The library is closed on Monday.
  expected: [bibliothèque, lundi]
- id: placeholder
  target_language: German
  input: Hello {name}, your password expires in 3 days.
  expected: ["{name}", Tagen]
- id: command
  target_language: Korean
  input: Run `make test` before you restart the server.
  expected: [make test, 서버]
