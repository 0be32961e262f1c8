"""Images, videos and their labels: decoded once, then read from a cache."""
