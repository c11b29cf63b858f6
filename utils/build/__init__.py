"""Turns a `.cu` file into a library on first use, and calls the launchers in it."""
