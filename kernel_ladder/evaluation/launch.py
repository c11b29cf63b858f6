"""The program that a profiler watches: each case once to warm up, then once on the record."""

import json
import sys

import torch

from kernel_ladder.evaluation.cases_file import Case
from kernel_ladder.evaluation.nsight import range_name
from kernel_ladder.evaluation.problems import Setup


def main(request: str) -> None:
    operator, dtype_name, rung, cases = json.loads(request)
    setup = Setup(operator, torch.device("cuda"), dtype_name, rung)
    for line, values in cases:
        problem = setup.pose(Case(line, values))
        problem.run()
        torch.cuda.synchronize()
        with torch.cuda.profiler.profile(), torch.cuda.nvtx.range(range_name(line)):
            problem.run()
            torch.cuda.synchronize()


if __name__ == "__main__":
    main(sys.argv[1])
