"""`hsx doctor --train`: each fast path against the plain one, on the user's own device."""
