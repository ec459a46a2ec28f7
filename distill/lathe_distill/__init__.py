"""Distils a float checkpoint to a ternary one that lathe serves."""
