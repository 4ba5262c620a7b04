"""What two agents share: transformer blocks, the ResNet, the two-view extractor and the recurrent policy."""
