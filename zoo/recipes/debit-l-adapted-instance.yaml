# Instance-ImageNav: adapters and policy go on from the ImageNav agent that --pretrained names.
extends: debit-l-adapted
continues: debit-l
env: InstanceImageNav-Houses-v0
env_kwargs: {input_size: 112}
stages: {croco: null, rpev: null}
