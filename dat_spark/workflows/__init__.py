"""What each job does, as functions that the library and the command line share."""
