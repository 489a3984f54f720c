"""Times Idaten beside other engines. The entry point is run.sh."""
