extends: debit-l
agent:
  size: s
