"""From the float graph to int8 or float16, planned block by block."""
