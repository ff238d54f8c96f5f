"""Drains, upgrades and losses of nodes, as kubectl and the controllers carry them out."""
