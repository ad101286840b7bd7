# Written and labelled by a model. `expected` lists what the summary must mention.
- id: travel-policy
  expected: ["14", "140", "210"]
  input: |
    # Travel policy

    ## Booking
    Book trips at least 14 days ahead. Take the train for journeys under five hours.

    ## Hotels
    A hotel may cost up to 140 euros a night. In capital cities the limit is 210 euros.

    ## Claims
    Hand in receipts within one month. Late claims are not paid, unless you were on sick leave.
- id: outage-review
  expected: ["47", certificate, "312"]
  input: |
    Review of the checkout outage

    Checkout was down for 47 minutes on Tuesday. The cause was an expired certificate on the
    payment gateway. In that time 312 orders failed, and no customer was charged twice.
    Renewal will be automatic from next month. Whether the mobile app was affected is not yet known.
