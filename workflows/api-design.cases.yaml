# Written and labelled by a model. `expected` lists what the documentation must mention.
- id: bookmarks
  expected: [POST /bookmarks, GET /bookmarks, DELETE /bookmarks/]
  input: >
    Signed-in users save bookmarks, each with a URL and a title. They can list their own
    bookmarks and delete one. Saving the same URL twice is refused.
- id: room-bookings
  expected: [/rooms, /bookings, "409"]
  input: >
    Staff can list the meeting rooms, and make a booking of a room for a start and an end time.
    A booking that overlaps another is refused as a conflict. Only its owner can cancel a booking.
