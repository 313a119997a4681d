"""One module for each kind of stage. `runner` runs any of them."""
