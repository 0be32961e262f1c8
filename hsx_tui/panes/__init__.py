"""The tabs of a run or a comparison."""
