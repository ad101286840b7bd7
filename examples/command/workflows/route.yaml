steps: [{id: agent, command: perl route.pl, timeout: 10}]
checks: [{type: equals}]
cases:
  - {id: twice, input: I was charged twice., expected: billing}
  - {id: refund, input: When will my refund arrive?, expected: billing}
  - {id: down, input: The dashboard is down., expected: outage}
  - {id: thanks, input: Thanks for your help!, expected: other}
