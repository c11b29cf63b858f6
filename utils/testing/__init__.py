"""What the tests of every phase share."""
