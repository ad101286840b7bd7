# Written and labelled by a model.
- id: sql-injection
  expected: "Verdict: request changes"
  checks: [{type: contains, value: injection, ignore_case: true}]
  input: |
    --- a/users.py
    +++ b/users.py
    @@ -10,2 +10,2 @@
     def find_user(db, request):
    -    return db.execute("SELECT * FROM users WHERE name = ?", [request.args["name"]])
    +    return db.execute(f"SELECT * FROM users WHERE name = '{request.args['name']}'")
- id: last-page-lost
  expected: "Verdict: request changes"
  checks: [{type: contains, value: paging.py}]
  input: |
    --- a/paging.py
    +++ b/paging.py
    @@ -3,2 +3,2 @@
     def page_count(items, size):
    -    return (len(items) + size - 1) // size
    +    return len(items) // size
- id: harmless-rename
  expected: "Verdict: approve"
  input: |
    --- a/cart.py
    +++ b/cart.py
    @@ -1,2 +1,2 @@
     def total(lines):
    -    return sum(x.price * x.count for x in lines)
    +    return sum(line.price * line.count for line in lines)
