"""From files to a batch, with the damage set aside."""
