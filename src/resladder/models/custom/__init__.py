"""A user's own net, from `module:factory`."""
