"""Prints the table of speeds. BUILD, ROUNDS, SECONDS_EACH, RUN_SECONDS and ONLY, a pattern for the work, may be set."""
import os
import tempfile

import calls
import commands
import harness
import programs

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    harness.heading()
    for part in calls, programs, commands:
        part.main()
