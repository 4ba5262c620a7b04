extends: debit-l-adapted-instance
continues: debit-b
agent:
  size: b
