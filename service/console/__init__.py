"""What `driftfit fit` does: a request from flags, a fit here or on a service, and the result in a terminal."""
