"""The parts of the form that configures a run."""
