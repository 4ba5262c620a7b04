extends: debit-l
agent:
  size: b
