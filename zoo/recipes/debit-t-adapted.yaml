extends: debit-t
agent:
  adapters: true
