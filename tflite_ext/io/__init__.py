"""Files and data that go into a run or come out of it."""
