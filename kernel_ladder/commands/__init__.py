"""One module for each `ladder` command. Heavy imports wait until the command runs."""
