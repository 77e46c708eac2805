"""From labelled photos to batches: the split, sampling and augmentation."""
