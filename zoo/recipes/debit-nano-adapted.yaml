extends: debit-nano
agent:
  adapters: true
