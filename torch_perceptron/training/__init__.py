"""From rows of features to weights. `trainer.py` is the way in."""
