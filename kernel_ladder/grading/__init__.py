"""Grades submissions: each exercise alone, over a trusted starter, in a sandbox.

submissions  finds the editable files in the listings of a folder or a zip
rubric       what can be earned on this machine, and what a submission's results earn of it
sandbox      starts a worker under bubblewrap; worker forks a limited process for each task
records      keeps each submission's raw results, so that a run can resume
session      puts these together for a class, runs them in one of the pools, and writes outputs
classroom    the week around that: a platform's download and gradebook, and the class's page
"""
