"""`ladder run`: finds the profile scripts, and takes each through its steps in a fresh process."""
