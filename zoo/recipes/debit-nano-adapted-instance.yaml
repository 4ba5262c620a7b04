extends: debit-nano-adapted
continues: debit-nano-adapted
env: InstanceImageNav-Houses-v0
env_kwargs: {input_size: 112}
stages: {rpev: null}
