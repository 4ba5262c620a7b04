extends: debit-l-adapted-instance
continues: debit-s
agent:
  size: s
