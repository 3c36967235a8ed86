"""A function's ops and tensors, as the rules see them."""
