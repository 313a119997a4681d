"""One module for each kind of stage. `runtime.runner` runs any of them."""
