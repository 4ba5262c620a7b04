extends: debit-b
agent:
  adapters: true
