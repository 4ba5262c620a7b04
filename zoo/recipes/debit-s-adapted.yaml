extends: debit-s
agent:
  adapters: true
