"""Rewrites the syllabus's tables in the copy of the course around the working directory."""

import sys

from kernel_ladder.errors import CourseError
from kernel_ladder.roots import course_root
from kernel_ladder.starter.exercises import exercises_of
from kernel_ladder.starter.syllabus import SYLLABUS, syllabus_text
from utils.files import write_atomically

if __name__ == "__main__":
    root = course_root()
    try:
        write_atomically(root / SYLLABUS, syllabus_text(root, exercises_of(root)))
    except CourseError as error:
        sys.exit(str(error))
    print(f"Wrote {root / SYLLABUS}.")
