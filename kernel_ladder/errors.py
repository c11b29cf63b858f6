"""The failure that the course's commands report as one plain message."""


class CourseError(RuntimeError):
    """The user's input, or the course's own files, cannot be used. The message says why."""
