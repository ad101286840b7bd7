# Written and labelled by a model. `expected` is the root cause.
- id: empty-average
  expected: A product with no reviews has an empty list of ratings, so the code divides by zero.
  input: |
    The page of a new product returns a 500. Older products are fine.

      File "ratings.py", line 8, in average
        return sum(ratings) / len(ratings)
    ZeroDivisionError: division by zero
- id: shared-basket
  expected: The default list is created once, so every call without `items` shares it.
  input: |
    Customers see other people's items in a new basket, until the server restarts.

    def add_item(item, items=[]):
        items.append(item)
        return items
