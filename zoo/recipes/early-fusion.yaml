# A ResNet-9 on the view and the goal stacked together, trained like the Siamese baseline.
extends: siamese
agent:
  model: early-fusion
