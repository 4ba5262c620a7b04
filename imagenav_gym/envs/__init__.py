"""The tasks: a batched core for each, and its Gymnasium interfaces."""
