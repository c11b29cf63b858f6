"""The student's copy of the course: generating it, following progress in it, handing it in."""
