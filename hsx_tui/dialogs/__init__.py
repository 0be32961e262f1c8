"""Questions and help, shown over a screen."""
