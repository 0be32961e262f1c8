"""The processes of a run: launcher, coordinator and workers."""
