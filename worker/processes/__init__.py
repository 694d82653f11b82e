"""Child processes, in which all work on users' data is done, so that it can be stopped and can harm nothing."""
