"""The optimisation: its stages, its loop over epochs, and one step."""
