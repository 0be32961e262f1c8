"""Result tables and figures, shared by the terminal interface, command line and report."""
