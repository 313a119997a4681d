"""Networks. Each family is a package, listed in `families`."""
