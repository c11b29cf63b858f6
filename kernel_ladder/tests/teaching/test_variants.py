"""The graded tests are themselves tested: by wrong kernels, and by right ones unlike ours."""

import dataclasses

import pytest

from kernel_ladder.grading.course import Course
from kernel_ladder.grading.pools import LocalPool
from kernel_ladder.grading.sandbox import Sandbox
from kernel_ladder.grading.session import survey
from kernel_ladder.grading.tasks import Limits
from kernel_ladder.grading.variants import read_variants
from kernel_ladder.pipeline.workers import usable_cores
from kernel_ladder.roots import own_root
from kernel_ladder.starter.exercises import exercises_of

VARIANTS = read_variants(own_root())
EXERCISES = {exercise.name: exercise for exercise in exercises_of(own_root())}
CORES = min(usable_cores(), 8)


def test_every_edit_still_applies():
    assert sum(not variant.is_right for variant in VARIANTS) >= 30
    assert len(set(map(str, VARIANTS))) == len(VARIANTS)
    for variant in VARIANTS:
        variant.files(own_root(), EXERCISES[variant.exercise])


@pytest.fixture(scope="module")
def scores(request, tmp_path_factory):
    """Of the variants that this run selects, all graded by one worker on the emulator."""
    calls = (item.callspec for item in request.session.items if hasattr(item, "callspec"))
    chosen = {str(call.params["variant"]) for call in calls if "variant" in call.params}
    variants = [variant for variant in VARIANTS if str(variant) in chosen]
    course = Course.load(own_root(), only=[variant.exercise for variant in variants])
    sandbox = Sandbox(tmp_path_factory.mktemp("starter"), Limits(seconds=600), isolated=False)
    course.lay_out(sandbox.starter)
    seed = request.config.getoption("--seed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        rubric = survey(course, sandbox, LocalPool(1), seed)
        results = sandbox.run([task_of(variant, rubric) for variant in variants], seed, CORES)
    return {str(v): rubric.score(EXERCISES[v.exercise], results[str(v)]) for v in variants}


def task_of(variant, rubric):
    exercise = EXERCISES[variant.exercise]
    task = rubric.task(exercise, variant.files(own_root(), exercise))
    stop_early = [] if variant.earns_nothing or variant.says else ["--exitfirst"]
    arguments = [*task.pytest_arguments, *stop_early]
    return dataclasses.replace(task, name=str(variant), pytest_arguments=arguments)


@pytest.mark.end_to_end
@pytest.mark.parametrize("variant", [v for v in VARIANTS if not v.is_right], ids=str)
def test_a_wrong_kernel_loses_points(variant, scores):
    score = scores[str(variant)]
    feedback = "\n".join(item.message for item in score.failures)
    print(feedback)
    assert score.earned < score.maximum
    for accident in ("error:", "could not be run", "LADDER_BIND", "launcher's signature"):
        assert accident not in feedback, "It should fail for its own fault."
    assert variant.says in feedback
    if variant.earns_nothing:
        assert score.earned == 0


@pytest.mark.end_to_end
@pytest.mark.parametrize("variant", [v for v in VARIANTS if v.is_right], ids=str)
def test_a_right_kernel_written_differently_loses_none(variant, scores):
    score = scores[str(variant)]
    assert score.failures == []
    assert score.earned == score.maximum > 0
