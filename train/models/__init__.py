"""The networks, and the ImageNet backbones that they start from."""
