extends: debit-l-adapted-instance
continues: debit-t
agent:
  size: t
