# Written and labelled by a model, for rag-pipeline-documents/: the fact, then its source.
- id: refund-time
  input: How long does a refund take?
  expected: [5 working days, returns.md]
- id: free-delivery
  input: When is delivery free?
  expected: [80 euros, delivery.md]
- id: battery-warranty
  input: How long is a battery under warranty?
  expected: [2 years, warranty.txt]
- id: not-covered
  input: Does the shop rent out bicycles?
  expected: [The documents do not say]
