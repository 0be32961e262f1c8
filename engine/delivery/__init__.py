"""What leaves a run: its trained networks, as modules, files and predictions."""
