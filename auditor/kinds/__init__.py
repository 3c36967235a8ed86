"""The kinds of trace, one to a folder. `registry` lists them."""
