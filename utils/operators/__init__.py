"""From a call to a kernel: the arguments' checks, the choice of rung, the torch operator."""

from utils.operators.gradients import Gradient
from utils.operators.plans import Plan
from utils.operators.registration import like_first, operator, planned_operator

__all__ = ["Gradient", "Plan", "like_first", "operator", "planned_operator"]
