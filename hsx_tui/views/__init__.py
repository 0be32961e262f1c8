"""Rich renderables that the terminal interface and the command line share."""
