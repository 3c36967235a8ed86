"""What a program says of its tasks: their steps, their accesses, and the order between them."""
