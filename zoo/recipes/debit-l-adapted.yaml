extends: debit-l
agent:
  adapters: true
