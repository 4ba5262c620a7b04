extends: debit-l
agent:
  size: t
