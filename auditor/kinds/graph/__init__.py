"""The graphs that the compiler dumps before and after each pass."""
