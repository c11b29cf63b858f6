"""Holds the cost model to times that were measured on Hopper. docs/cost_model.md has the method.

`python -m utils.cost.validation` models each case of cases.jsonl again, and redraws the plot.
"""
