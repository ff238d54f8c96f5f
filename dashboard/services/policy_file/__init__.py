"""The policy as a file: reading one, writing one, comparing it with what is stored, and applying it."""
