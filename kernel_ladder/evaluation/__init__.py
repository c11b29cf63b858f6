"""`ladder eval`: tests, benchmarks or profiles one operator on the shapes in a cases file."""
